apiVersion: v1
kind: ServiceAccount
metadata:
  name: scraper
  namespace: {{json .}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-e2e-scraper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:monitoring"}
subjects:
  - {kind: ServiceAccount, name: scraper, namespace: {{json .}}}
