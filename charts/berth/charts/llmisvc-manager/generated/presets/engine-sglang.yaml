apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: kserve-config-llm-engine-sglang
spec:
  engine: sglang
  engineProfile:
    command: sglang
    paths: [/v1/completions, /v1/chat/completions, /v1/responses, /v1/messages, /v1/embeddings, /v1/audio, /v1/rerank, /v1/models, /health]
    metrics:
      waiting: ["sglang:num_queue_reqs"]
      running: ["sglang:num_running_reqs"]
      cacheUse: ["sglang:token_usage"]
    flags:
      tensor: [--tp-size, "{value}"]
      pipeline: [--pp-size, "{value}"]
      data: [--dp-size, "{value}"]
      lora: [--enable-lora]
      maxRank: [--max-lora-rank, "{value}"]
      maxAdapters: [--max-loras-per-batch, "{value}"]
      maxCpuAdapters: [--max-loaded-loras, "{value}"]
      listen: [--host, 127.0.0.1, --port, "{value}"]
    adapters:
      flag: --lora-paths
      value: "{name}={path}"
      select: '{"model": "{base}:{name}"}'
      live:
        # With no adapter at its start, it cannot work these out.
        args: [--max-lora-rank, "16", --lora-target-modules, all]
        loadPath: /load_lora_adapter
        unloadPath: /unload_lora_adapter
        file: adapter_config.json
  annotations:
    serving.kserve.io/model-based-routing-enabled: "true"
  template:
    # A pod ends as soon as its last stream has.
    terminationGracePeriodSeconds: 600
    containers:
      - name: main
        image: lmsysorg/sglang:v0.5.9
        imagePullPolicy: IfNotPresent
        command:
          - /bin/bash
          - -c
          - |
            flags=()
            for arg; do [[ ! $arg ]] || flags+=("$arg"); done
            exec python3 -m sglang.launch_server "${flags[@]}"
          - --
          - --model-path=/mnt/models
          - "--served-model-name={{ .Spec.Model.Name }}"
          - --host=0.0.0.0
          - --port=8000
          - --enable-metrics
          - --enable-cache-report
          - "{{ if .GlobalConfig.EnableTLS }}--ssl-certfile=/var/run/kserve/tls/tls.crt{{ end }}"
          - "{{ if .GlobalConfig.EnableTLS }}--ssl-keyfile=/var/run/kserve/tls/tls.key{{ end }}"
        ports:
          - {containerPort: 8000, protocol: TCP}
        env:
          - {name: HOME, value: /home}
          # Otherwise each probe has the model generate a token.
          - {name: SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION, value: "false"}
        startupProbe:
          httpGet: {path: /health, port: 8000, scheme: "{{ if .GlobalConfig.EnableTLS }}HTTPS{{ else }}HTTP{{ end }}"}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 600
        livenessProbe:
          httpGet: {path: /health, port: 8000, scheme: "{{ if .GlobalConfig.EnableTLS }}HTTPS{{ else }}HTTP{{ end }}"}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 10
        readinessProbe:
          httpGet: {path: /health, port: 8000, scheme: "{{ if .GlobalConfig.EnableTLS }}HTTPS{{ else }}HTTP{{ end }}"}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 2
        lifecycle:
          preStop:
            # Proxies hear late that a pod is going. After that, SGLang itself waits for its requests.
            exec: {command: [/bin/sleep, "15"]}
        securityContext:
          allowPrivilegeEscalation: false
          seccompProfile: {type: RuntimeDefault}
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: home, mountPath: /home}
          - {name: tmp-dir, mountPath: /tmp}
          - {name: dshm, mountPath: /dev/shm}
          - {name: tls-certs, mountPath: /var/run/kserve/tls, readOnly: true}
    volumes:
      - {name: home, emptyDir: {}}
      - {name: tmp-dir, emptyDir: {}}
      - {name: dshm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
      - name: tls-certs
        secret:
          secretName: "{{ ChildName .Name `-kserve-self-signed-certs` }}"
