resources: [../manifests/base]
patches:
  - target: {kind: Deployment}
    # The kubelets of kind sign their own certificates.
    patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--kubelet-insecure-tls"}]'
