apiVersion: v1
kind: ServiceAccount
metadata:
  name: traefik
  namespace: {{json .Namespace}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-dev-traefik
rules:
  - apiGroups: [""]
    resources: [configmaps, namespaces, nodes, secrets, services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses, ingresses]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [backendtlspolicies, gatewayclasses, gateways, grpcroutes, httproutes, referencegrants, tlsroutes]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, httproutes/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-dev-traefik
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-dev-traefik
subjects:
  - kind: ServiceAccount
    name: traefik
    namespace: {{json .Namespace}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{json .Class}}
spec:
  controller: traefik.io/ingress-controller
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{json .Class}}
spec:
  controllerName: traefik.io/gateway-controller
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: traefik
  namespace: {{json .Namespace}}
spec:
  gatewayClassName: {{json .Class}}
  listeners:
    - name: http
      protocol: HTTP
      port: 8000 # Traefik pairs a listener with the entry point on the same port.
      allowedRoutes:
        namespaces:
          from: All
---
apiVersion: v1
kind: Service
metadata:
  name: traefik
  namespace: {{json .Namespace}}
spec:
  selector:
    app: traefik
  ports:
    - {name: ingress, port: 80, targetPort: 8000}
    - {name: gateway, port: 8000}
    - {name: https, port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: traefik
  namespace: {{json .Namespace}}
spec:
  selector:
    matchLabels:
      app: traefik
  template:
    metadata:
      labels:
        app: traefik
    spec:
      serviceAccountName: traefik
      securityContext:
        runAsUser: 1000
      terminationGracePeriodSeconds: 1
      containers:
        - name: traefik
          image: {{json .Image}}
          command: [traefik]
          args:
            - --entryPoints.http.address=:8000
            - --entryPoints.http.asDefault
            - --entryPoints.https.address=:8443
            - --entryPoints.https.http.tls
            - --ping
            - --providers.providersThrottleDuration=200ms
            # It serves its own classes only, since the cluster may have another Traefik.
            - {{json (print "--providers.kubernetesIngress.ingressClass=" .Class)}}
            - {{json (print "--providers.kubernetesGateway.labelSelector=" .OwnerLabel)}}
            - --global.checkNewVersion=false
            - --global.sendAnonymousUsage=false
          # Without a request it gets almost no CPU on a busy machine, and a late probe would cut off its callers.
          resources:
            requests: {cpu: 300m}
          readinessProbe:
            timeoutSeconds: 10
            httpGet:
              path: /ping
              port: 8080
            periodSeconds: 1
