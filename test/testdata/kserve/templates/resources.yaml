{{- if eq .Release.Name "kserve-resources" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: inferenceservice-config, labels: {kserve: ""}}
data:
  agent: '{"image": "kserve/agent"}'
{{- range list "kserve" "llmisvc" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ . }}-controller-manager, labels: {kserve: ""}}
spec:
  selector: {matchLabels: {app: {{ . }}}}
  template:
    metadata: {labels: {app: {{ . }}}}
    spec: {containers: [{name: manager, image: absent, args: [--leader-elect]}]}
{{- end }}
{{- /* The last stands for another project's, which must stay. */}}
{{- range $name, $resource := dict "clusterservingruntime" "clusterservingruntimes" "inferenceservice" "inferenceservices" "modelmesh-servingruntime" "servingruntimes" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ eq $name "inferenceservice" | ternary "Mutating" "Validating" }}WebhookConfiguration
metadata: {name: {{ $name }}.serving.kserve.io, labels: {kserve: ""}}
webhooks:
  - name: {{ $name }}.kserve-webhook-server.validator
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: kserve, name: absent}}
    rules: [{apiGroups: [serving.kserve.io], apiVersions: ["*"], resources: [{{ $resource }}], operations: [CREATE, UPDATE]}]
{{- end }}
{{- end }}
