apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: kserve-config-llm-engine-llamacpp
spec:
  engine: llamacpp
  engineProfile:
    command: llama-server
    paths: [/v1/completions, /v1/chat/completions, /v1/responses, /v1/messages, /v1/embeddings, /v1/audio, /v1/rerank, /v1/models, /health]
    metrics:
      waiting: ["llamacpp:requests_deferred"]
      running: ["llamacpp:requests_processing"]
    flags:
      lora: [--lora-init-without-apply]
      listen: [--host, 127.0.0.1, --port, "{value}"]
    adapters:
      flag: --lora
      value: "{path}"
      select: '{"lora": [{"id": {index}, "scale": 1}]}'
      selectNone: '{"lora": [{"id": 0, "scale": 0}]}'
  annotations:
    serving.kserve.io/model-based-routing-enabled: "true"
  template:
    # A pod ends as soon as its last stream has.
    terminationGracePeriodSeconds: 600
    containers:
      - name: main
        image: ghcr.io/ggml-org/llama.cpp:server-b9115
        imagePullPolicy: IfNotPresent
        command:
          - /bin/bash
          - -c
          - |
            # llama.cpp takes files and not folders, and all adapters in one argument.
            gguf() {
              for file in "$1"/*.gguf; do
                [[ ! -f $file || $file == *mmproj* ]] || { echo "$file"; return; }
              done
              echo "$1 has no .gguf file, which llama.cpp needs" >&2
              exit 2
            }
            model=$(gguf /mnt/models) || exit
            flags=() adapters=
            for arg; do
              if [[ $arg == /mnt/lora/* ]]; then
                file=$(gguf "$arg") || exit
                [[ $adapters ]] && flags[-1]+=,$file || flags+=("$file")
                adapters=yes
              elif [[ $arg ]]; then
                flags+=("$arg")
              fi
            done
            PATH=$PATH:/app exec llama-server --model "$model" "${flags[@]}"
          - --
          - --alias
          - "{{ .Spec.Model.Name }}"
          - --host
          - 0.0.0.0
          - --port
          - "8000"
          - --metrics
          - --no-slots
          - --no-webui
          - "{{ if .GlobalConfig.EnableTLS }}--ssl-cert-file{{ end }}"
          - "{{ if .GlobalConfig.EnableTLS }}/var/run/kserve/tls/tls.crt{{ end }}"
          - "{{ if .GlobalConfig.EnableTLS }}--ssl-key-file{{ end }}"
          - "{{ if .GlobalConfig.EnableTLS }}/var/run/kserve/tls/tls.key{{ end }}"
        ports:
          - {containerPort: 8000, protocol: TCP}
        env:
          - {name: HOME, value: /home}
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
            # Proxies hear late that a pod is going, and llama.cpp cuts its streams off when it is told to stop.
            exec:
              command:
                - /bin/bash
                - -c
                - |
                  sleep 15
                  while [[ $(curl -sk "$0://127.0.0.1:8000/metrics") =~ llamacpp:requests_(processing|deferred)\ [1-9] ]]; do sleep 1; done
                - "{{ if .GlobalConfig.EnableTLS }}https{{ else }}http{{ end }}"
        securityContext:
          allowPrivilegeEscalation: false
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile: {type: RuntimeDefault}
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: home, mountPath: /home}
          - {name: tmp-dir, mountPath: /tmp}
          - {name: tls-certs, mountPath: /var/run/kserve/tls, readOnly: true}
    volumes:
      - {name: home, emptyDir: {}}
      - {name: tmp-dir, emptyDir: {}}
      - name: tls-certs
        secret:
          secretName: "{{ ChildName .Name `-kserve-self-signed-certs` }}"
