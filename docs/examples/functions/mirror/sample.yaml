apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: shared-secrets
  annotations:
    mirror.example.com/audience: teams
stringData:
  token: change-me
