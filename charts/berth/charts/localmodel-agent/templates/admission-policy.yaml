{{- /* RBAC cannot tell one node's agent from another's. The token of a pod names its node. */}}
{{- define "agent.ownNodeOnly" -}}
matchConstraints:
  resourceRules:
    - apiGroups: [serving.kserve.io]
      apiVersions: ["*"]
      resources: [localmodelnodes/status]
      operations: [UPDATE]
matchConditions:
  - name: from-an-agent
    expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "berth.name" . }}"
validations:
  - expression: request.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    message: an agent may report only on the node that it runs on
{{- end }}
{{- include "berth.policy" (list . (include "berth.name" .) (include "agent.ownNodeOnly" .)) }}
