storage-initializer: v0.3.0
