apiVersion: v1
kind: ConfigMap
metadata:
  name: registry
  namespace: {{json .Namespace}}
data:
  users: {{json .Users}}
  registry: |
    version: 0.1
    http: {addr: ":5000"}
    storage: {filesystem: {rootdirectory: /tmp/registry}, delete: {enabled: true}}
    auth: {htpasswd: {realm: e2e, path: /config/users}}
  mirror: |
    version: 0.1
    http: {addr: ":5001"}
    storage: {filesystem: {rootdirectory: /tmp/registry}}
---
apiVersion: v1
kind: Service
metadata:
  name: registry
  namespace: {{json .Namespace}}
spec:
  selector:
    app: registry
  ports:
    {{- range $name, $port := .Ports}}
    - {name: {{$name}}, port: {{$port}}}
    {{- end}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: registry
  namespace: {{json .Namespace}}
spec:
  selector:
    matchLabels:
      app: registry
  template:
    metadata:
      labels:
        app: registry
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # The registry takes every variable that starts with REGISTRY_ for a setting.
      securityContext:
        runAsUser: 1000
      terminationGracePeriodSeconds: 1
      containers:
        {{- range $name, $port := .Ports}}
        - name: {{$name}}
          image: {{json $.Image}}
          command: [registry, serve, /config/{{$name}}]
          volumeMounts:
            - {name: config, mountPath: /config}
          readinessProbe:
            tcpSocket:
              port: {{$port}}
            periodSeconds: 1
        {{- end}}
      volumes:
        - {name: config, configMap: {name: registry}}
