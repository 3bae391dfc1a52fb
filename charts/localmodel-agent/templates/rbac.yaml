{{- $name := include "berth.name" . }}
{{ include "berth.account" (dict "root" .) }}
---
# RBAC cannot tell one node's agent from another's. The token of a pod names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [serving.kserve.io]
        apiVersions: ["*"]
        resources: [localmodelnodes/status]
        operations: [UPDATE]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  validations:
    - expression: request.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: an agent may report only on the node that it runs on
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
