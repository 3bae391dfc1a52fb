apiVersion: v1
kind: Pod
metadata:
  name: peer
  namespace: {{json .Namespace}}
  labels: {app: peer}
spec:
  containers:
    - name: peer
      image: {{json .Image}}
      readinessProbe:
        timeoutSeconds: 10
        tcpSocket: {port: 8080}
        periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: peer
  namespace: {{json .Namespace}}
spec:
  selector: {app: peer}
  ports: [{port: 80, targetPort: 8080}]
