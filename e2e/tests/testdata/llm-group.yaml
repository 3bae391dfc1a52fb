# The older version, so that this passes through the conversion webhook.
apiVersion: serving.kserve.io/v1alpha1
kind: LLMInferenceService
metadata:
  name: wide
  namespace: {{json .Namespace}}
spec:
  model:
    uri: {{json .Model}}
    name: a "wide" $(HOME) model
  parallelism: {pipeline: 2, tensor: 4}
  router:
    ingress: {}
    {{with .ExtraPaths}}extraPaths: {{json .}}{{end}}
  template: &pod
    serviceAccountName: models
    terminationGracePeriodSeconds: 1
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app.kubernetes.io/name: wide}
    containers:
      - name: main
        image: {{json .Image}}
        startupProbe: {periodSeconds: 1, failureThreshold: 300, httpGet: {path: /health, port: 8000}}
        readinessProbe: {periodSeconds: 1, timeoutSeconds: 10, httpGet: {path: /health, port: 8000}}
  worker:
    <<: *pod
    containers:
      - name: main
        image: {{json .Image}}
