router: v0.3.0
sidecar: v0.3.0
storage-initializer: v0.3.0
