# The head starts Ray, waits for its workers, and serves. The controller sets the variables in
# capitals. A service's args follow the script's own, and reach the server as "$@".
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: kserve-huggingfaceserver-multinode
  annotations:
    serving.kserve.io/server-type: huggingfaceserver
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - {name: huggingface, version: "1", autoSelect: true, priority: 2}
  protocolVersions: [v2, v1]
  containers:
    - name: kserve-container
      image: kserve/huggingfaceserver:v0.18.0-gpu
      command:
        - bash
        - -ec
        - |
          ray start --head --port=6379 --disable-usage-stats --include-dashboard=false
          until python -c 'import os, ray; ray.init(address="auto"); exit(sum(n["Alive"] for n in ray.nodes()) < int(os.environ["RAY_NODE_COUNT"]))'; do
            echo "waiting for $RAY_NODE_COUNT Ray nodes"
            sleep 5
          done
          exec python -m huggingfaceserver --model_dir="$MODEL_DIR" --distributed-executor-backend=ray \
            --tensor-parallel-size="$TENSOR_PARALLEL_SIZE" --pipeline-parallel-size="$PIPELINE_PARALLEL_SIZE" "$@"
        - head
      args:
        - --model_name={{.Name}}
      startupProbe:
        exec: {command: [bash, -c, ": </dev/tcp/127.0.0.1/8080"]}
        periodSeconds: 10
        failureThreshold: 360
      readinessProbe:
        exec: {command: [bash, -c, "ray health-check && : </dev/tcp/127.0.0.1/8080"]}
        periodSeconds: 10
        timeoutSeconds: 15
      livenessProbe:
        exec: {command: [ray, health-check]}
        periodSeconds: 30
        timeoutSeconds: 15
      resources:
        requests: {cpu: "2", memory: 6Gi}
        limits: {cpu: "4", memory: 12Gi}
      securityContext:
        runAsNonRoot: true
        privileged: false
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: shm, mountPath: /dev/shm}
  volumes:
    - {name: shm, emptyDir: {medium: Memory, sizeLimit: 3Gi}}
  workerSpec:
    pipelineParallelSize: 1
    tensorParallelSize: 1
    containers:
      - name: worker-container
        image: kserve/huggingfaceserver:v0.18.0-gpu
        command:
          - bash
          - -ec
          - |
            until ray health-check --address "$HEAD_SVC:6379"; do
              echo "waiting for the Ray head at $HEAD_SVC"
              sleep 5
            done
            exec ray start --address "$HEAD_SVC:6379" --block
        readinessProbe:
          exec: {command: [bash, -c, 'ray health-check --address "$HEAD_SVC:6379"']}
          periodSeconds: 10
          timeoutSeconds: 15
        resources:
          requests: {cpu: "2", memory: 6Gi}
          limits: {cpu: "4", memory: 12Gi}
        securityContext:
          runAsNonRoot: true
          privileged: false
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
          - {name: shm, mountPath: /dev/shm}
    volumes:
      - {name: shm, emptyDir: {medium: Memory, sizeLimit: 3Gi}}
