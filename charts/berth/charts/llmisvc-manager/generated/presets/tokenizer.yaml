# vLLM can turn prompts into tokens with neither a GPU nor the weights.
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: kserve-config-llm-tokenizer
spec:
  router:
    scheduler:
      tokenizer:
        template:
          # A Service named vllm would set VLLM_PORT to a URL.
          enableServiceLinks: false
          containers:
            - name: main
              image: vllm/vllm-openai-cpu:v0.26.0
              imagePullPolicy: IfNotPresent
              command: [vllm, launch, render, /mnt/models, --port=8000, "--served-model-name={{ .Spec.Model.Name }}"]
              ports:
                - {name: http, containerPort: 8000, protocol: TCP}
              env:
                - {name: HOME, value: /tmp}
                - {name: USER, value: vllm}
                - {name: DO_NOT_TRACK, value: "1"}
              resources:
                requests: {cpu: "1", memory: 4Gi}
              startupProbe:
                httpGet: &health {path: /health, port: 8000}
                periodSeconds: 10
                failureThreshold: 60
              readinessProbe:
                httpGet: *health
                timeoutSeconds: 5
              livenessProbe:
                httpGet: *health
                timeoutSeconds: 5
                failureThreshold: 10
              securityContext:
                runAsUser: 2000
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                runAsNonRoot: true
                seccompProfile: {type: RuntimeDefault}
                capabilities:
                  drop: [ALL]
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: tmp-dir, mountPath: /tmp}
          volumes:
            - {name: tmp-dir, emptyDir: {}}
