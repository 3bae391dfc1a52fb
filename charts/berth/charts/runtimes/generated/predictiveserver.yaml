apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: kserve-predictiveserver
  annotations:
    serving.kserve.io/server-type: predictiveserver
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - {name: sklearn, version: "1", autoSelect: false, priority: 3}
    - {name: xgboost, version: "2", autoSelect: false, priority: 3}
    - {name: lightgbm, version: "4", autoSelect: false, priority: 3}
  protocolVersions: [v1, v2]
  containers:
    - name: kserve-container
      image: kserve/predictiveserver:v0.20.0
      args:
        - --model_name={{.Name}}
        - --model_dir=/mnt/models
        - --http_port=8080
        - --framework={{.Annotations.modelFormat}}
        - --nthread=1
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        privileged: false
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
