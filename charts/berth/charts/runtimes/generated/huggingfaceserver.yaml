apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: kserve-huggingfaceserver
  annotations:
    serving.kserve.io/server-type: huggingfaceserver
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - {name: huggingface, version: "1", autoSelect: true, priority: 1}
  protocolVersions: [v2, v1]
  containers:
    - name: kserve-container
      image: kserve/huggingfaceserver:v0.20.0
      args:
        - --model_name={{.Name}}
      env:
        - {name: LMCACHE_USE_EXPERIMENTAL, value: "True"}
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        privileged: false
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: devshm, mountPath: /dev/shm}
  volumes:
    - {name: devshm, emptyDir: {medium: Memory}}
