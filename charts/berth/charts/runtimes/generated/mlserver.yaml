apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: kserve-mlserver
  annotations:
    serving.kserve.io/server-type: mlserver
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8082"
  supportedModelFormats:
    - {name: sklearn, version: "0", autoSelect: true, priority: 2}
    - {name: sklearn, version: "1", autoSelect: true, priority: 2}
    - {name: xgboost, version: "1", autoSelect: true, priority: 2}
    - {name: xgboost, version: "2", autoSelect: true, priority: 2}
    - {name: lightgbm, version: "3", autoSelect: true, priority: 2}
    - {name: lightgbm, version: "4", autoSelect: true, priority: 2}
    - {name: mlflow, version: "1", autoSelect: true, priority: 1}
    - {name: mlflow, version: "2", autoSelect: true, priority: 1}
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: docker.io/seldonio/mlserver:1.7.1
      env:
        - {name: MLSERVER_MODEL_IMPLEMENTATION, value: "{{.Labels.modelClass}}"}
        - {name: MLSERVER_HTTP_PORT, value: "8080"}
        - {name: MLSERVER_GRPC_PORT, value: "9000"}
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        privileged: false
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
