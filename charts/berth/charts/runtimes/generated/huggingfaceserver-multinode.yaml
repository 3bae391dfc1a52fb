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
      # Ray comes with vLLM, which dropped it in 0.18. Later tags of this image have such a vLLM.
      image: kserve/huggingfaceserver:v0.17.0-gpu
      command:
        - bash
        - -ec
        - |
          if ! command -v ray >/dev/null; then
            echo "this image has no ray, which a model on several nodes needs; use an image that has it" >&2
            exit 1
          fi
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
      terminationMessagePolicy: FallbackToLogsOnError
      startupProbe:
        exec:
          command:
            - python
            - -c
            - &check |
              import http.client, json, os, sys, urllib.parse

              def get(path):
                  server = http.client.HTTPConnection("127.0.0.1", 8080)
                  try:
                      server.request("GET", urllib.parse.quote(path))
                      reply = server.getresponse()
                  except OSError as error:
                      sys.exit(f"the server does not answer: {error}")
                  if reply.status != 200:
                      sys.exit(f"{path} answered {reply.status}")
                  return reply.read()

              # The server is asked for the names, since a service may give a --model_name of its own.
              for name in json.loads(get("/v1/models"))["models"] or sys.exit("the server has no model"):
                  if "/" not in name:  # The server has no such path for a name with a slash.
                      get(f"/v2/models/{name}/ready")

              if "--count-nodes" in sys.argv:
                  import ray
                  ray.init(address="auto", logging_level="error", log_to_driver=False)
                  alive, needed = sum(n["Alive"] for n in ray.nodes()), int(os.environ["RAY_NODE_COUNT"])
                  if alive < needed:
                      sys.exit(f"only {alive} of {needed} Ray nodes are alive")
        periodSeconds: 10
        timeoutSeconds: 15
        failureThreshold: 360
      readinessProbe:
        exec: {command: [python, -c, *check]}
        periodSeconds: 10
        timeoutSeconds: 15
      # This asks for the model too, because an engine that lost a worker stays broken after the worker is back.
      livenessProbe:
        exec: {command: [python, -c, *check, --count-nodes]}
        periodSeconds: 30
        timeoutSeconds: 30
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
        image: kserve/huggingfaceserver:v0.17.0-gpu
        command:
          - bash
          - -ec
          - |
            if ! command -v ray >/dev/null; then
              echo "this image has no ray, which a model on several nodes needs; use an image that has it" >&2
              exit 1
            fi
            until ray health-check --address "$HEAD_SVC:6379"; do
              echo "waiting for the Ray head at $HEAD_SVC"
              sleep 5
            done
            exec ray start --address "$HEAD_SVC:6379" --block
        terminationMessagePolicy: FallbackToLogsOnError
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
