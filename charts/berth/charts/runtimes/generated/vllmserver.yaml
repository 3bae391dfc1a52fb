apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: kserve-vllmserver
  annotations:
    serving.kserve.io/server-type: vllmserver
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - {name: vLLM, version: "1", autoSelect: true, priority: 1}
  containers:
    - name: kserve-container
      image: vllm/vllm-openai:v0.26.0
      # The GPU image has no `python`. With `vllm serve`, a service could not give a --model of its own.
      command: [python3, -m, vllm.entrypoints.openai.api_server]
      args:
        - --port=8080
        - --served-model-name={{.Name}}
        - --model=/mnt/models
      env:
        - {name: LMCACHE_USE_EXPERIMENTAL, value: "True"}
        - {name: HF_HOME, value: /tmp}
        - {name: VLLM_CONFIG_ROOT, value: /tmp}
        - {name: VLLM_WORKER_MULTIPROC_METHOD, value: spawn}
        # These two let it run as a user that the image does not know. The compilers keep their caches
        # under HOME, and PyTorch fails on import if it finds no name for the user.
        - {name: HOME, value: /tmp}
        - {name: USER, value: vllm}
      startupProbe:
        httpGet: {path: /v1/models, port: 8080}
        initialDelaySeconds: 30
        periodSeconds: 30
        timeoutSeconds: 10
        failureThreshold: 60
      readinessProbe:
        httpGet: {path: /v1/models, port: 8080}
        periodSeconds: 10
        timeoutSeconds: 5
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        # Both images would run as root. This is the GPU image's user vllm.
        runAsUser: 2000
        privileged: false
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: devshm, mountPath: /dev/shm}
  volumes:
    - {name: devshm, emptyDir: {medium: Memory}}
