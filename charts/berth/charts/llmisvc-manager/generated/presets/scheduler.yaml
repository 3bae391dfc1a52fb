apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: kserve-config-llm-scheduler
spec:
  router:
    scheduler:
      annotations:
        # The manager rewrites an older picker's config for this version.
        app.kubernetes.io/version: 0.9.0
      pool:
        spec:
          selector:
            matchLabels: {} # the service's own pods
          targetPorts:
            - number: 8000
          endpointPickerRef:
            kind: Service
            name: "{{ ChildName .Name `-epp-service` }}"
            port: {number: 9002}
            failureMode: FailOpen
      template:
        terminationGracePeriodSeconds: 60
        containers:
          - name: main
            image: ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.9.0
            imagePullPolicy: IfNotPresent
            command:
              - /app/epp
              - "--pool-name={{ ChildName .Name `-inference-pool` }}"
              - "--pool-namespace={{ .Namespace }}"
              - --zap-encoder=json
              - --grpc-port=9002
              - --grpc-health-port=9003
              # The picker always serves TLS. With no path, it makes a certificate of its own.
              - "--cert-path={{ if .GlobalConfig.EnableTLS }}/var/run/kserve/tls{{ end }}"
              - "--enable-cert-reload={{ .GlobalConfig.EnableTLS }}"
              - "--model-server-metrics-scheme=http{{ if .GlobalConfig.EnableTLS }}s{{ end }}"
            ports:
              - {name: grpc, containerPort: 9002, protocol: TCP}
              - {name: grpc-health, containerPort: 9003, protocol: TCP}
              - {name: metrics, containerPort: 9090, protocol: TCP}
              - {name: zmq, containerPort: 5557, protocol: TCP}
            env:
              - name: SSL_CERT_DIR
                value: /var/run/kserve/tls:/var/run/secrets/kubernetes.io/serviceaccount:/etc/pki/tls/certs
            resources:
              requests: {cpu: "1", memory: 2Gi}
              limits: {cpu: "6", memory: 16Gi}
            lifecycle:
              preStop:
                exec: {command: [/bin/sleep, "15"]}
            livenessProbe:
              grpc: {port: 9003, service: liveness}
              initialDelaySeconds: 5
              periodSeconds: 10
              timeoutSeconds: 1
              failureThreshold: 3
            readinessProbe:
              grpc: {port: 9003, service: readiness}
              initialDelaySeconds: 30
              periodSeconds: 10
              timeoutSeconds: 1
              failureThreshold: 3
            securityContext: &restricted
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              runAsNonRoot: true
              seccompProfile: {type: RuntimeDefault}
              capabilities:
                drop: [ALL]
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
              - {name: tls-certs, mountPath: /var/run/kserve/tls, readOnly: true}
              - {name: tokenizer-uds, mountPath: /tmp/tokenizer}
          # The manager leaves this out unless a plugin of the config uses it.
          - name: tokenizer
            image: ghcr.io/llm-d/llm-d-uds-tokenizer:vllm-v0.19.1
            imagePullPolicy: IfNotPresent
            workingDir: /mnt/models
            ports:
              - {name: health, containerPort: 8082, protocol: TCP}
            env:
              - {name: TOKENIZERS_DIR, value: /mnt/models}
            resources:
              requests: {cpu: 256m, memory: 500Mi}
            startupProbe:
              httpGet: {path: /healthz, port: 8082}
              initialDelaySeconds: 5
              periodSeconds: 10
              timeoutSeconds: 5
              failureThreshold: 60
            livenessProbe:
              httpGet: {path: /healthz, port: 8082}
              periodSeconds: 15
              timeoutSeconds: 5
              failureThreshold: 3
            readinessProbe:
              httpGet: {path: /healthz, port: 8082}
              periodSeconds: 10
              timeoutSeconds: 5
              failureThreshold: 3
            securityContext: *restricted
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
              - {name: tokenizer-tmp, mountPath: /tmp}
              - {name: tokenizer-cache, mountPath: /.cache}
              - {name: tokenizer-uds, mountPath: /tmp/tokenizer}
        volumes:
          - name: tls-certs
            secret:
              secretName: "{{ ChildName .Name `-kserve-self-signed-certs` }}"
          - {name: tokenizer-uds, emptyDir: {}}
          - {name: tokenizer-tmp, emptyDir: {}}
          - {name: tokenizer-cache, emptyDir: {}}
