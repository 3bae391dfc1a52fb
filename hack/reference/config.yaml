processor:
  ignoreTypes: ['/(serving|berth)/.*List$']
  # Kubernetes documents the fields of its own types.
  ignoreFields: ['TypeMeta$', '\.metadata$', '^k8s\.io/api/core/v1\.(PodSpec|Container)\.']
