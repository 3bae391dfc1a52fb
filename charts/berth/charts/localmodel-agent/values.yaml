image:
  repository: ghcr.io/berth-serving/localmodel-agent
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The cache's folder on each node. It must be the path of the node group's volume.
hostPath: /models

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
  requests: {cpu: 10m, memory: 40Mi}
  limits: {memory: 256Mi}

# Further flags, such as --zap-log-level=debug.
extraArgs: []

podLabels: {}
podAnnotations: {}
imagePullSecrets: []
priorityClassName: ""
# Helm adds your labels to this one. Set it to null to drop it.
nodeSelector:
  kserve/localmodel: worker
# Nodes with GPUs are usually tainted.
tolerations:
  - operator: Exists
affinity: {}
