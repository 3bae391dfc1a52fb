apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: llama-cpp
  namespace: {{json .Namespace}}
spec:
  template:
    terminationGracePeriodSeconds: 1
    initContainers:
      - name: storage-initializer
        env:
          - {name: HF_ENDPOINT, value: {{json .Hub}}}
    containers:
      - name: main
        image: {{json .Image}}
        # Batches this small never reach the BLAS library, which the image may lack.
        command: [{{if .Public}}/app/{{end}}llama-server, --host, 0.0.0.0, --port, "8000", --model, /mnt/models/model.gguf, --alias, {{json "{{ .Spec.Model.Name }}"}}, --ubatch-size, "16", --threads, "1"]
        securityContext: {runAsUser: 1000}
        startupProbe: {periodSeconds: 1, failureThreshold: 300}
        readinessProbe: {periodSeconds: 1, timeoutSeconds: 10}
