---
# Source: shop/templates/shop.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop

---
# Source: shop/templates/shop.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  GREETING: "Welcome"
---
# Source: shop/templates/shop.yaml
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: { app: shop }
  ports:
    - port: 80
---
# Source: shop/templates/shop.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      serviceAccountName: shop
      containers:
        - name: shop
          image: shop:latest
          envFrom:
            - configMapRef: { name: shop }
