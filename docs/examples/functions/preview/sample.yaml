apiVersion: example.com/v1
kind: Preview
metadata:
  name: pr-42
spec:
  image: shop:pr-42
  lifetime: 8h
