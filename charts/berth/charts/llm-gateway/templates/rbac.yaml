{{- define "llm-gateway.rules" -}}
cluster: {{- include "berth.crdRule" . | nindent 2 }}
own:
  # RBAC cannot limit a plain create to a name, so an admission policy does.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote .Values.saltSecret }}]
    verbs: [get]
{{- end }}
{{- include "berth.account" (set (include "llm-gateway.rules" . | fromYaml) "root" .) }}
{{- include "berth.userRoles" (dict "root" . "readOnly" (list "usagereports")) }}
