# Traefik's Knative provider needs Knative's CRDs when it starts, so the cluster's Traefik cannot be the one.
apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik, namespace: knative-serving}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-dev-knative-traefik}
rules:
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [get, list, watch]
  - apiGroups: [networking.internal.knative.dev]
    resources: [ingresses, ingresses/status]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-dev-knative-traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-dev-knative-traefik}
subjects:
  - {kind: ServiceAccount, name: traefik, namespace: knative-serving}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: knative-serving}
spec:
  selector: {app: traefik}
  ports:
    - {port: 80, targetPort: 8000}
---
apiVersion: v1
kind: Service
metadata: {name: traefik-private, namespace: knative-serving}
spec:
  selector: {app: traefik}
  ports:
    - {port: 80, targetPort: 8001}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: knative-serving}
spec:
  selector:
    matchLabels: {app: traefik}
  template:
    metadata:
      labels: {app: traefik}
    spec:
      serviceAccountName: traefik
      securityContext: {runAsUser: 1000}
      terminationGracePeriodSeconds: 1
      containers:
        - name: traefik
          command: [traefik]
          args:
            - --entryPoints.public.address=:8000
            - --entryPoints.private.address=:8001
            - --ping
            - --experimental.knative
            - --providers.providersThrottleDuration=200ms
            - --providers.knative.publicEntrypoints=public
            - --providers.knative.publicService.name=traefik
            - --providers.knative.publicService.namespace=knative-serving
            - --providers.knative.privateEntrypoints=private
            - --providers.knative.privateService.name=traefik-private
            - --providers.knative.privateService.namespace=knative-serving
            - --global.checkNewVersion=false
            - --global.sendAnonymousUsage=false
          readinessProbe:
            httpGet: {path: /ping, port: 8080}
            periodSeconds: 1
