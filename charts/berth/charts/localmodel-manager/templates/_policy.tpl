{{- /* `make generate` copies this from hack/charts/templates; edit it there. */}}

{{- /* A ValidatingAdmissionPolicy with its binding. Takes a list of the root context, a name, and the policy's spec as YAML. */}}
{{- define "berth.policy" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" $root | nindent 4 }}
spec: {{- index . 2 | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" $root | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}

{{- /*
The spec of a policy that keeps a manager to its own objects. RBAC can grant a kind only for all
names. Takes a dict of root, the kinds that own its children, and the name of its lease.
*/}}
{{- define "berth.ownObjectsOnly" -}}
{{- $root := .root -}}
matchConstraints:
  matchPolicy: Exact
  resourceRules:
    - {apiGroups: ["", coordination.k8s.io], apiVersions: ["*"], resources: [secrets, leases], operations: [CREATE]}
    {{- range ($root.Files.Get "generated/role.yaml" | fromYaml).rules }}
    {{- $writes := without .verbs "get" "list" "watch" "bind" }}
    {{- $whole := list }}
    {{- range .resources }}{{ if not (or (contains "/" .) (eq . "events")) }}{{ $whole = append $whole . }}{{ end }}{{ end }}
    {{- if and $writes $whole }}
    - {apiGroups: {{ toJson .apiGroups }}, apiVersions: ["*"], resources: {{ toJson $whole }}, operations: [CREATE, UPDATE, DELETE]}
    {{- end }}
    {{- end }}
matchConditions:
  - name: from-the-manager
    expression: request.userInfo.username == "system:serviceaccount:{{ $root.Release.Namespace }}:{{ include "berth.name" $root }}"
variables:
  - name: objects
    expression: "[object, oldObject].filter(o, o != null)"
  - name: isChild
    # A child has no owner after a deletion with --cascade=orphan, and keeps Berth's record.
    expression: >-
      variables.objects.all(o,
        o.metadata.?ownerReferences.orValue([]).exists(r, r.apiVersion.startsWith("serving.kserve.io/") && r.kind in {{ toJson .kinds }}) ||
        o.metadata.?annotations[?"berth.serving.kserve.io/applied-hash"].hasValue())
  - name: isOwnByName
    expression: >-
      variables.objects.all(o, request.kind.kind + "/" + o.metadata.name in (request.?namespace.orValue("") == {{ toJson $root.Release.Namespace }} ?
        ["ConfigMap/global-ca-bundle", "Lease/{{ .lease }}", "Secret/{{ include "berth.webhook" $root }}"] : ["ConfigMap/global-ca-bundle"]))
  - name: isHistory
    expression: >-
      request.kind.kind == "ControllerRevision" &&
      variables.objects.all(o, o.metadata.?labels[?"berth.serving.kserve.io/history-of"].orValue("") in {{ toJson .kinds }})
  - name: holdsVersions
    expression: >-
      request.kind.kind == "Pod" ? oldObject.metadata.?labels[?"berth.serving.kserve.io/versions-key"].hasValue() :
      request.kind.kind == "ConfigMap" && variables.objects.all(o, o.metadata.?labels[?"berth.serving.kserve.io/versions-of"].orValue("") in {{ toJson .kinds }})
  - name: isActivatorsSlice
    expression: >-
      request.kind.kind == "EndpointSlice" && request.operation == "DELETE" &&
      oldObject.metadata.?labels[?"berth.serving.kserve.io/activator"].hasValue()
  - name: isPickersBinding
    expression: >-
      request.kind.kind == "ClusterRoleBinding" && variables.objects.all(o,
        o.metadata.?labels[?"app.kubernetes.io/part-of"].orValue("") == "llminferenceservice" &&
        o.roleRef.name in ["system:auth-delegator", "berth-llmisvc-metrics-reader"] &&
        o.?subjects.orValue([]).all(s, s.kind == "ServiceAccount"))
  - name: keepsTheSpec
    # The managers write their own annotation, remove KServe's finalizers, rewrite stored versions, and delete TrainedModels with their service.
    expression: >-
      request.kind.group == "serving.kserve.io" &&
      (request.operation == "UPDATE" ? object.?spec == oldObject.?spec : request.kind.kind == "TrainedModel")
validations:
  - expression: variables.isChild || variables.isHistory || variables.holdsVersions || variables.isOwnByName || variables.isActivatorsSlice || variables.isPickersBinding || variables.keepsTheSpec
    message: {{ $root.Chart.Name }} may change only the objects that belong to its resources
    reason: Forbidden
{{- end }}
