{{- /*
A route that a tenant spells out can match any host and path of a shared Gateway, and the manager
writes it with its own rights. So its author must have the right to write an HTTPRoute. The same
holds for a KEDA trigger that could use the credentials of the cluster or of KEDA itself.
*/}}
{{- define "berth.routeAuthors" -}}
matchConstraints:
  {{- with include "berth.namespaces" . }}
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: {{ splitList "," . | toJson }}}
  {{- end }}
  # Both versions are listed, so that this needs no conversion and holds while the manager is down.
  matchPolicy: Exact
  resourceRules:
    - apiGroups: [serving.kserve.io]
      apiVersions: ["*"]
      resources: [llminferenceservices, llminferenceserviceconfigs]
      operations: [CREATE, UPDATE]
variables:
  - name: route
    expression: object.?spec.?router.?route.?http.?spec
  - name: triggers
    expression: object.?spec.?scaling.?keda.?triggers.orValue([]) + object.?spec.?prefill.?scaling.?keda.?triggers.orValue([])
  - name: oldTriggers
    expression: "oldObject == null ? [] : oldObject.?spec.?scaling.?keda.?triggers.orValue([]) + oldObject.?spec.?prefill.?scaling.?keda.?triggers.orValue([])"
validations:
  - expression: >-
      variables.triggers.all(t, t in variables.oldTriggers ||
        (t.type in ["prometheus", "cpu", "memory", "cron"] && t.?authenticationRef.?kind.orValue("") in ["", "TriggerAuthentication"])) ||
      authorizer.group("keda.sh").resource("scaledobjects").namespace(request.namespace).check("create").allowed()
    message: >-
      scaling.keda.triggers needs the right to create ScaledObjects in this namespace for a ClusterTriggerAuthentication,
      or for a type other than prometheus, cpu, memory and cron; ask an administrator for it
    reason: Forbidden
  - expression: >-
      !variables.route.hasValue() || (oldObject != null && variables.route == oldObject.?spec.?router.?route.?http.?spec) ||
      authorizer.group("gateway.networking.k8s.io").resource("httproutes").namespace(request.namespace).check("create").allowed()
    message: >-
      spec.router.route.http.spec needs the right to create HTTPRoutes in this namespace;
      ask an administrator for it, or use the preset's route with spec.router.extraPaths
    reason: Forbidden
{{- end }}
{{- include "berth.policy" (list . (print (include "berth.clusterName" .) "-routes") (include "berth.routeAuthors" .)) }}
