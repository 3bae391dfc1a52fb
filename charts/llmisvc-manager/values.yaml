image:
  repository: ghcr.io/berth-serving/llmisvc-manager
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The default image of the container that downloads models. The setting storageInitializer.image wins over it.
storageInitializer:
  image:
    repository: ghcr.io/berth-serving/storage-initializer
    # Empty means the version that this chart was released with.
    tag: ""

# The image of the container that loads LoRA adapters.
sidecar:
  image:
    repository: ghcr.io/berth-serving/sidecar
    tag: ""

presets:
  # False leaves the presets to you, such as those that KServe installed.
  install: true
  # Starts each preset's name. A service stays with the names that it first used.
  prefix: kserve-

# Every replica serves the webhooks, and one of them reconciles.
replicas: 2

# Limits the manager and its rights to these namespaces and its own. Empty means the whole cluster.
watchNamespaces: []

# Other namespaces in which KServe's manager may run. This one reconciles nothing while that does.
kserveNamespaces: []

# Whether the manager creates and upgrades its CRDs. Unset, it does unless it is limited to namespaces.
manageCRDs:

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

# The request is for about 250 services, and the limit for 3,000. docs/performance.md says how to size them.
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
