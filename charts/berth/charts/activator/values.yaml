image:
  repository: ghcr.io/berth-serving/activator
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Every replica takes requests.
replicas: 2

# Serve only these namespaces, and the release's own. Give the managers' list. Empty means all.
# Add the namespaces of callers, such as a gateway's, that a NetworkPolicy selects by their labels.
watchNamespaces: []

# For services whose annotations do not say: the time without a request after which a model sleeps,
# and the longest that a request is held. A bare number is seconds.
idleTimeout: 5m
wakeTimeout: 5m
# How long the load must have been lower before a pod is taken away.
scaleDownDelay: 1m
# The most requests that one replica holds for one service, and for all. A namespace gets at most half of all.
maxHeld: 1000
maxHeldTotal: 5000

# How long a stopping replica has to finish its requests.
terminationGracePeriodSeconds: 600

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
  limits: {memory: 1Gi}

# Further flags, such as --zap-log-level=debug.
extraArgs: []

podLabels: {}
podAnnotations: {}
imagePullSecrets: []
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
