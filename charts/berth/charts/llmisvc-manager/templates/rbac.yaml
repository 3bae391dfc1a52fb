{{- $lease := "llminferenceservice-kserve-controller-manager" }}
{{- include "berth.rbac" (dict "root" . "lease" $lease) }}
{{- $spec := include "berth.ownObjectsOnly" (dict "root" . "lease" $lease "kinds" (list "LLMInferenceService")) }}
{{- include "berth.policy" (list . (include "berth.clusterName" .) $spec) }}
{{- if not .Values.watchNamespaces }}
---
# What the ServiceMonitor of each endpoint picker signs in with. The manager binds it by this name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-llmisvc-metrics-reader
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}
