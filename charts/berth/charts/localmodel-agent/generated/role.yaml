---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localmodel-agent
rules:
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
  - watch
- apiGroups:
  - serving.kserve.io
  resources:
  - localmodelnodes
  verbs:
  - list
  - watch
- apiGroups:
  - serving.kserve.io
  resources:
  - localmodelnodes/status
  verbs:
  - patch
