namespace: argo-rollouts
resources: [../manifests/install.yaml]
