image:
  repository: ghcr.io/berth-serving/llm-gateway
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Every replica takes requests.
replicas: 2

# Serve only the models and callers of these namespaces, and of the release's own. Empty means all.
watchNamespaces: []

# Whether the gateway creates and upgrades its CRDs. Unset, it does unless it is limited to namespaces.
manageCRDs:

# Adds this chart's kinds to Kubernetes' roles view, edit and admin.
aggregateRoles: true

# The Service berth-llm-gateway has the port 80, or 443 with TLS.
service:
  type: ClusterIP
  annotations: {}

tls:
  # A Secret with tls.crt and tls.key. With it, callers must use HTTPS. A renewal needs no restart.
  secretName: ""

# A Valkey or Redis server, through which the replicas share one count. Without it, each counts in memory.
store:
  # A Secret and its key, which holds redis://[user:password@]host:port[/database], or rediss:// for TLS.
  secretName: ""
  key: url
  # While the server is down, refuse the requests that have a limit instead of counting in memory.
  strict: false

# How often usage is written to UsageReports, and for how many days those are kept. A bare time is seconds.
reportInterval: 10s
reportDays: 92

# The audience of the ServiceAccount tokens that count as keys. If it is empty, none does.
audience: berth-llm-gateway
# The Secret from which each namespace's cache_salt is derived. The gateway makes it if it is missing.
saltSecret: berth-llm-gateway-salt
# Lets requests have URLs of images, sound and video, which the engine then fetches from inside the cluster.
allowMediaURLs: false
# The largest request, in bytes. It may be at most an eighth of the memory limit.
maxBody: 33554432

# For each replica: the most requests to a pod whose engine does not report its queue,
# the most that wait for one service, and the longest that one waits.
maxPerPod: 256
maxQueued: 1000
queueTimeout: 1m

# How long a stopping replica has to finish its streams.
terminationGracePeriodSeconds: 1800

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
  requests: {cpu: 100m, memory: 64Mi}
  # The connections and requests that a replica takes follow from this limit.
  limits: {memory: 512Mi}

# Further flags, such as --zap-log-level=debug.
extraArgs: []

podLabels: {}
podAnnotations: {}
imagePullSecrets: []
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
