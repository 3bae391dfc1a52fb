{{- define "activator.ownObjectsOnly" -}}
{{- $account := printf "system:serviceaccount:%s:" .Release.Namespace -}}
{{- $checks := dict "matchLabels" (dict "berth.serving.kserve.io/checks-network-policies" "true") -}}
{{- $peer := dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .Release.Namespace)) "podSelector" $checks -}}
matchConstraints:
  resourceRules:
    - apiGroups: ["", apps, argoproj.io, discovery.k8s.io, keda.sh, networking.k8s.io]
      apiVersions: ["*"]
      resources: [services, deployments/scale, rollouts/scale, endpointslices, scaledobjects, networkpolicies]
      operations: [CREATE, UPDATE, DELETE]
matchConditions:
  - name: from-the-activator-or-its-hook
    expression: request.userInfo.username in ["{{ $account }}{{ include "berth.name" . }}", "{{ $account }}{{ include "berth.clusterName" . }}-hand-back"]
variables:
  - name: objects
    expression: "[object, oldObject].filter(o, o != null)"
  - name: roles
    expression: variables.objects.map(o, o.metadata.?labels[?"berth.serving.kserve.io/activator"].orValue(""))
  - name: isWithdrawal
    expression: request.operation == "DELETE" && request.namespace == {{ toJson .Release.Namespace }} && variables.roles == ["replicas"]
validations:
  # Whoever may write a Service can name any workload in the activator's config on it.
  - expression: >-
      request.kind.kind != "Scale" ||
      oldObject.?status.?selector.orValue("").matches("(^|,)(app=isvc[.]|app.kubernetes.io/part-of=llminferenceservice(,|$))")
    message: the activator may scale only the workloads of Berth's services
    reason: Forbidden
  - expression: >-
      request.kind.kind != "ScaledObject" ||
      (oldObject.metadata.?ownerReferences.orValue([]).exists(r, r.apiVersion.startsWith("serving.kserve.io/")) &&
      object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      variables.objects.all(o, o.metadata.?annotations.orValue({}).all(key, key == "autoscaling.keda.sh/force-activation" ||
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])))
    message: the activator may only ask KEDA for a pod of one of Berth's services
    reason: Forbidden
  - expression: request.kind.kind != "EndpointSlice" || variables.roles.all(role, role == "entry") || variables.isWithdrawal
    message: the activator may change only its own EndpointSlices
    reason: Forbidden
  - expression: request.kind.kind != "Service" || variables.roles == ["front", "front"] || variables.isWithdrawal
    message: the activator may hand back only the Services that it stands behind
    reason: Forbidden
  - expression: >-
      request.kind.kind != "NetworkPolicy" ||
      variables.objects.all(o, o.metadata.?labels[?"berth.serving.kserve.io/admits-activator"].orValue("") == {{ toJson .Release.Namespace }}) &&
      (object == null ||
        object.spec.?ingress.orValue([]).all(r, r.?from.orValue([]) == [{{ toJson $peer }}]) &&
        object.spec.?egress.orValue([]).all(r, r.?to.orValue([]) == [{{ toJson $peer }}]))
    message: the activator may change only its own NetworkPolicies, and admit only itself
    reason: Forbidden
{{- end }}
{{- include "berth.policy" (list . (include "berth.clusterName" .) (include "activator.ownObjectsOnly" .)) }}
