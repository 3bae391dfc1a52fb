---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: llm-gateway
rules:
- apiGroups:
  - ""
  resources:
  - pods
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - berth.serving.kserve.io
  resources:
  - apikeys
  - clusterusagelimits
  - modelgrants
  - usagelimits
  verbs:
  - list
  - watch
- apiGroups:
  - berth.serving.kserve.io
  resources:
  - usagereports
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
