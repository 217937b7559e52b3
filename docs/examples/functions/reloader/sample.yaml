apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    reloader.example.com/enabled: "true"
spec:
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: nginx
          volumeMounts:
            - { name: settings, mountPath: /etc/web }
      volumes:
        - name: settings
          configMap: { name: settings }
