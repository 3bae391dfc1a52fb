router: v0.2.0
sidecar: v0.2.0
storage-initializer: v0.2.0
