{{ include "berth.webhookService" . }}
---
{{ include "berth.webhooks" (list . "Mutating") }}
webhooks:
  - name: inferenceservice.mutate.berth.serving.kserve.io
    {{- include "berth.onWrite" (list . "mutate" "v1beta1" "inferenceservice") | nindent 4 }}
  - name: pod.mutate.berth.serving.kserve.io
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    {{- include "berth.client" (list . "/mutate-pods") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    # Pods from Berth's own templates are complete, and start while the manager is down.
    objectSelector:
      matchExpressions:
        - {key: serving.kserve.io/inferenceservice, operator: Exists}
        - {key: berth.serving.kserve.io/template, operator: DoesNotExist}
  # The user that Istio's CNI lets through is known only once Istio has injected its sidecar, so
  # this sees every model pod. It fails open, and quickly.
  - name: istio.pod.mutate.berth.serving.kserve.io
    failurePolicy: Ignore
    timeoutSeconds: 2
    reinvocationPolicy: IfNeeded
    {{- include "berth.client" (list . "/mutate-pods-istio") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    objectSelector:
      matchExpressions:
        - {key: serving.kserve.io/inferenceservice, operator: Exists}
---
{{ include "berth.webhooks" (list . "Validating") }}
webhooks:
  - name: inferenceservice.validate.berth.serving.kserve.io
    {{- include "berth.onWrite" (list . "validate" "v1beta1" "inferenceservice") | nindent 4 }}
  {{- $kinds := list "inferencegraph" "trainedmodel" "servingruntime" }}
  {{- if not .Values.watchNamespaces }}
  {{- $kinds = concat $kinds (list "clusterstoragecontainer" "clusterservingruntime") }}
  {{- end }}
  {{- range $kind := $kinds }}
  - name: {{ $kind }}.validate.berth.serving.kserve.io
    {{- include "berth.onWrite" (list $ "validate" "v1alpha1" $kind) | nindent 4 }}
      {{- if eq $kind "clusterservingruntime" }}
      # The runtimes chart installs whether or not the manager is up yet.
      - name: not-built-in
        expression: object.metadata.?labels[?"berth.serving.kserve.io/built-in"].orValue("") != object.metadata.name
      {{- end }}
  {{- end }}
