{{- if eq .Release.Name "kserve-runtime-configs" }}
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata: {name: kserve-sklearnserver, labels: {kserve: ""}}
spec:
  containers: [{name: kserve-container, image: kserve/sklearnserver, env: [{name: OF_KSERVE, value: "1"}]}]
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata: {name: kserve-config-llm-template, labels: {kserve: ""}}
spec:
  template:
    containers: [{name: main, image: vllm, env: [{name: OF_KSERVE, value: "1"}]}]
---
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterStorageContainer
metadata: {name: default, labels: {kserve: ""}}
spec:
  container: {name: storage-initializer, image: kserve/storage-initializer}
  supportedUriFormats: [{prefix: "s3://"}]
{{- end }}
