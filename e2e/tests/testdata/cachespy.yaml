apiVersion: v1
kind: Service
metadata:
  name: {{json .Name}}
  namespace: {{json .Namespace}}
spec:
  selector:
    app: {{json .Name}}
  ports:
    - port: 8080
---
apiVersion: v1
kind: Pod
metadata:
  name: {{json .Name}}
  namespace: {{json .Namespace}}
  labels:
    app: {{json .Name}}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: spy
      image: {{json .Image}}
      args: {{json .Args}}
      readinessProbe:
        timeoutSeconds: 10
        tcpSocket: {port: 8080}
        periodSeconds: 1
{{- if .Node}}
      volumeMounts:
        - {name: disk, mountPath: /disk}
  nodeName: {{json .Node}}
  volumes:
    - name: disk
      hostPath: {path: {{json .Path}}, type: Directory}
{{- end}}
