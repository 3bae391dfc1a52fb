{{- /* `make generate` copies this from hack/charts/templates; edit it there. */}}

{{- /*
An admission policy for the namespaces that a ClusterSignaturePolicy covers. Takes a dict of root, the
suffix of its name, its matchConstraints, the expression that must hold, and what a refusal adds.
*/}}
{{- define "berth.whereSigned" -}}
{{- $name := print (include "berth.clusterName" .root) .suffix }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" .root | nindent 4 }}
spec:
  # The API server learns of a new kind up to 30 seconds late, and nothing may wait for that.
  failurePolicy: Ignore
  paramKind: {apiVersion: berth.serving.kserve.io/v1alpha1, kind: ClusterSignaturePolicy}
  matchConstraints: {{- toYaml .match | nindent 4 }}
  variables:
    - name: listed
      expression: >-
        [params.spec.namespaces, params.spec.?exceptNamespaces.orValue([])].map(patterns, patterns.exists(p,
          p == request.namespace || (p.endsWith("*") && request.namespace.startsWith(p.replace("*", "")))))
  validations:
    - expression: {{ printf "!variables.listed[0] || variables.listed[1] || (%s)" .holds | toJson }}
      messageExpression: '"ClusterSignaturePolicy " + params.metadata.name + " requires a signed model, and {{ .refusal }}"'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" .root | nindent 4 }}
spec:
  policyName: {{ $name }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}

{{- /*
Admits a model server's pod only if it checks each ClusterSignaturePolicy of its namespace. Otherwise a
revision from before the policy could go on starting pods. Takes a list of the root context and the
label selector of those pods.
*/}}
{{- define "berth.signedPods" -}}
{{- $pods := dict "apiGroups" (list "") "apiVersions" (list "v1") "resources" (list "pods") "operations" (list "CREATE") }}
{{- include "berth.whereSigned" (dict "root" (index . 0) "suffix" "-signed-pods"
  "match" (dict "resourceRules" (list $pods) "objectSelector" (index . 1))
  "holds" `object.metadata.?annotations[?"berth.serving.kserve.io/signature-rules"].orValue("").contains('"policy":"ClusterSignaturePolicy ' + params.metadata.name + '"')`
  "refusal" "this pod is of a revision that checks none; roll out the newest one") }}
{{- end }}
