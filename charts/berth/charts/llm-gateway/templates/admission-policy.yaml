{{- define "llm-gateway.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "berth.name" . }}
{{- end }}

{{- /* The gateway may read this Secret. One of another type could be filled with a manager's token. */}}
{{- define "llm-gateway.saltOnly" -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: ["*"], resources: [secrets], operations: [CREATE]}
matchConditions:
  - name: from-the-gateway
    expression: request.userInfo.username == "{{ include "llm-gateway.user" . }}"
validations:
  - expression: object.metadata.name == {{ toJson .Values.saltSecret }} && object.type == "Opaque"
    message: the gateway may create only the Secret with its salt
    reason: Forbidden
{{- end }}

{{- /* Budgets are read from the reports, so a tenant who has every right in its namespace must not reset them. */}}
{{- define "llm-gateway.reportWriters" -}}
matchConstraints:
  {{- with include "berth.namespaces" . }}
  # Other namespaces may have a gateway of their own.
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: {{ splitList "," . | toJson }}}
  {{- end }}
  resourceRules:
    - {apiGroups: [berth.serving.kserve.io], apiVersions: ["*"], resources: [usagereports], operations: [CREATE, UPDATE, DELETE]}
matchConditions:
  - name: not-from-the-gateway
    expression: request.userInfo.username != "{{ include "llm-gateway.user" . }}"
variables:
  # With no namespace, a check is for the whole cluster.
  - name: everywhere
    expression: authorizer.group("berth.serving.kserve.io").resource("usagereports")
validations:
  - expression: >-
      variables.everywhere.check(request.operation.lowerAscii()).allowed() ||
      (request.operation == "UPDATE" && variables.everywhere.check("patch").allowed()) ||
      (request.operation == "DELETE" && variables.everywhere.check("deletecollection").allowed())
    message: budgets are read from UsageReports, so writing one needs that right across the whole cluster
    reason: Forbidden
{{- end }}
{{- include "berth.policy" (list . (include "berth.clusterName" .) (include "llm-gateway.saltOnly" .)) }}
{{- include "berth.policy" (list . (print (include "berth.clusterName" .) "-reports") (include "llm-gateway.reportWriters" .)) }}
