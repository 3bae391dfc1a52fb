apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: kserve-tensorflow-serving
  annotations:
    serving.kserve.io/server-type: tensorflow-serving
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - {name: tensorflow, version: "1", autoSelect: true, priority: 2}
    - {name: tensorflow, version: "2", autoSelect: true, priority: 2}
  protocolVersions: [v1, grpc-v1]
  containers:
    - name: kserve-container
      image: tensorflow/serving:2.6.2
      command:
        - /usr/bin/tensorflow_model_server
      args:
        - --model_name={{.Name}}
        - --port=9000
        - --rest_api_port=8080
        - --model_base_path=/mnt/models
        - --rest_api_timeout_in_ms=60000
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        privileged: false
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
