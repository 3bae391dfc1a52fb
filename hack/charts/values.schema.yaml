# The schema of every value in any chart. A chart's values.schema.json has those in its values.yaml.
global:
  type: object
  properties:
    imageRegistry: {type: string, pattern: '^\s*[^\s:/]*(:[0-9]+)?(/[^\s:]*)?\s*$'}
    imageTag: &tag {type: [string, integer], pattern: '^\S*$'}
# The umbrella passes this on.
enabled: {type: boolean}

image:
  type: object
  additionalProperties: false
  properties:
    repository: &name {type: string, pattern: '^\S+$'}
    tag: *tag
    pullPolicy: {enum: [Always, IfNotPresent, Never]}
storageInitializer: &defaultImage
  type: object
  additionalProperties: false
  properties:
    image:
      type: object
      additionalProperties: false
      properties: {repository: *name, tag: *tag}
sidecar: *defaultImage
router: *defaultImage

replicas: &count {type: [integer, string], minimum: 0, pattern: '^[0-9]+$'}
watchNamespaces: &namespaces
  type: array
  items: {type: [string, integer], pattern: '^\s*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\s*$'}
kserveNamespaces: *namespaces
manageCRDs: {type: [boolean, "null"]}
aggregateRoles: {type: [boolean, "null"]}
certManager:
  type: object
  additionalProperties: false
  properties:
    enabled: {type: boolean}
    issuerRef:
      type: object
      additionalProperties: false
      properties: {name: *name, kind: *name, group: *name}
metrics:
  type: object
  additionalProperties: false
  properties:
    authenticate: {type: [boolean, "null"]}
    serviceMonitor: {type: boolean}
    alerts: {type: boolean}
    dashboard: {type: boolean}
    labels: &strings {type: object, additionalProperties: {type: string}}

resources: {type: object}
extraArgs: {type: array, items: {type: string}}
extraEnv: {type: object, additionalProperties: {type: [string, boolean, integer]}}
podLabels: *strings
podAnnotations: *strings
imagePullSecrets: {type: array, items: {type: object}}
priorityClassName: {type: string}
nodeSelector: {type: [object, "null"]}
tolerations: {type: array, items: {type: object}}
affinity: {type: object}

idleTimeout: &time {type: [integer, string], minimum: 1, pattern: '^\s*([1-9][0-9]*|(0[hms])*[1-9][0-9]*[hms]([0-9]+[ms])*)\s*$'}
wakeTimeout: *time
scaleDownDelay: {type: [integer, string], minimum: 0, pattern: '^\s*([0-9]+|([0-9]+[hms])+)\s*$'}
maxHeld: &positive {type: [integer, string], minimum: 1, pattern: '^[1-9][0-9]*$'}
maxHeldTotal: *positive
terminationGracePeriodSeconds: *positive

service:
  type: object
  additionalProperties: false
  properties:
    type: {enum: [ClusterIP, NodePort, LoadBalancer]}
    annotations: *strings
tls:
  type: object
  additionalProperties: false
  properties:
    secretName: &optionalSecret {type: string, pattern: '^([a-z0-9][a-z0-9.-]*)?$'}
store:
  type: object
  additionalProperties: false
  required: [key, strict]
  properties:
    secretName: *optionalSecret
    key: *name
    strict: {type: boolean}
reportInterval: &shortTime {type: [integer, string], minimum: 1, pattern: '^\s*([1-9][0-9]*(ms)?|(0[hms])*[1-9][0-9]*[hms]([0-9]+[ms])*)\s*$'}
queueTimeout: *shortTime
reportDays: {type: [integer, string], minimum: 32, pattern: '^(3[2-9]|[4-9][0-9]|[1-9][0-9]{2,})$'}
audience: {type: string, pattern: '^\S*$'}
saltSecret: {type: string, pattern: '^[a-z0-9][a-z0-9.-]*$'}
allowMediaURLs: {type: boolean}
maxBody: *positive
maxPerPod: *positive
maxQueued: *count

presets:
  type: object
  additionalProperties: false
  properties:
    install: {type: boolean}
    prefix: {type: string, pattern: '^[a-z0-9][a-z0-9.-]*$'}
jobNamespace: {type: string, pattern: '^[a-z0-9-]*$'}
hostPath: {type: string, pattern: '^/+[^/\s]'}
runtimes:
  type: object
  additionalProperties:
    type: object
    additionalProperties: false
    properties:
      image: *name
      disabled: {type: boolean}
fixedUser: {type: [boolean, "null"]}
settings:
  type: object
  additionalProperties: {type: [object, string]}
