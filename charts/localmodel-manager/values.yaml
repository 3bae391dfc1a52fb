image:
  repository: ghcr.io/berth-serving/localmodel-manager
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The default image of the container that downloads models. The setting storageInitializer.image wins over it.
storageInitializer:
  image:
    repository: ghcr.io/berth-serving/storage-initializer
    # Empty means the version that this chart was released with.
    tag: ""

# The namespace in which cluster caches download. It is created if it is absent, and never deleted.
# If you change it, change the setting localModel.jobNamespace too. Empty creates none.
jobNamespace: kserve-localmodel-jobs

# Every replica serves the webhooks, and one of them reconciles.
replicas: 2

# Whether the manager creates and upgrades its CRDs.
manageCRDs: true

# Adds this chart's kinds to Kubernetes' roles view, edit and admin.
aggregateRoles: true

# The manager makes and renews its own webhook certificate, unless cert-manager is to.
certManager:
  enabled: false
  # An issuer of your own, whose Secrets have a ca.crt. Without one, the chart makes an authority.
  issuerRef: {}

metrics:
  # Serves them over TLS, to tokens that may get /metrics. False serves plain HTTP to anyone.
  authenticate: true
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels for those three, such as the one that your Prometheus selects.
  labels: {}

resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 512Mi}

# Further flags, such as --zap-log-level=debug.
extraArgs: []
# Further variables by name, such as CLUSTER_DOMAIN.
extraEnv: {}

podLabels: {}
podAnnotations: {}
imagePullSecrets: []
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
