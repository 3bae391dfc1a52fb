apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
  namespace: {{json .Namespace}}
spec:
  model:
    uri: {{json .Model}}
    name: iris
  template:
    serviceAccountName: models
    terminationGracePeriodSeconds: 1
    containers:
      - name: main
        image: {{json .Server}}
        command: [example-server, --model_name=iris, --model_dir=/mnt/models, --http_port=8000]
        startupProbe: &probe {periodSeconds: 1, failureThreshold: 300, httpGet: {path: /v2/health/ready, port: 8000}}
        readinessProbe: *probe
        livenessProbe: *probe
