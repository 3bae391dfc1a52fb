apiVersion: v1
kind: Secret
metadata:
  name: tls
  namespace: {{json .Namespace}}
type: kubernetes.io/tls
stringData:
  tls.crt: {{json .Chain}}
  tls.key: {{json .Key}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: tls
  namespace: {{json .Namespace}}
spec:
  gatewayClassName: {{json .Class}}
  listeners:
    - name: http
      protocol: HTTP
      port: 8000
    - name: https
      protocol: HTTPS
      port: 8443
      tls:
        certificateRefs: [{name: tls}]
