apiVersion: v1
kind: Secret
metadata:
  name: valkey
  namespace: {{json .Berth}}
stringData:
  url: {{json (print "redis://valkey." .Namespace ":6379")}}
---
apiVersion: v1
kind: Service
metadata:
  name: valkey
  namespace: {{json .Namespace}}
spec:
  selector:
    app: valkey
  ports:
    - {port: 6379}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: valkey
  namespace: {{json .Namespace}}
spec:
  selector:
    matchLabels:
      app: valkey
  template:
    metadata:
      labels:
        app: valkey
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 1000
      terminationGracePeriodSeconds: 1
      containers:
        - name: valkey
          image: {{json .Image}}
          command: [valkey-server, --save, "", --protected-mode, "no"]
          readinessProbe:
            tcpSocket:
              port: 6379
            periodSeconds: 1
