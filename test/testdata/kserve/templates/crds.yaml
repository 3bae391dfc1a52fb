{{- if eq .Release.Name "kserve-crd" }}
{{- range $kind := list "ClusterServingRuntime" "ClusterStorageContainer" "LLMInferenceServiceConfig" }}
{{- $llm := hasPrefix "LLM" $kind }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.serving.kserve.io
  labels: {kserve: ""}
  annotations: {cert-manager.io/inject-ca-from: kserve/serving-cert}
spec:
  group: serving.kserve.io
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s}
  scope: {{ $llm | ternary "Namespaced" "Cluster" }}
  versions:
    {{- range $i, $version := $llm | ternary (list "v1alpha2" "v1alpha1") (list "v1alpha1") }}
    - name: {{ $version }}
      served: true
      storage: {{ eq $i 0 }}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    {{- end }}
  {{- if $llm }}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: kserve, name: absent, path: /convert}}
  {{- end }}
{{- end }}
{{- end }}
