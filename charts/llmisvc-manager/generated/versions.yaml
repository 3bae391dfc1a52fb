storage-initializer: v0.2.0
