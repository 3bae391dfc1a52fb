{{ include "berth.webhookService" . }}
---
{{ include "berth.webhooks" (list . "Mutating") }}
webhooks:
  {{- range $version := list "v1alpha2" "v1alpha1" }}
  - name: llminferenceservice.{{ $version }}.mutate.berth.serving.kserve.io
    matchPolicy: Exact
    {{- include "berth.onWrite" (list $ "mutate" $version "llminferenceservice") | nindent 4 }}
      - name: lacks-a-default
        expression: >-
          object.?spec.?model.?name.orValue("") == "" ||
          object.?spec.?router.?route.?group != object.metadata.?labels[?"serving.kserve.io/routing-group"]
  {{- end }}
---
{{ include "berth.webhooks" (list . "Validating") }}
webhooks:
  {{- range $version := list "v1alpha2" "v1alpha1" }}
  {{- range $kind := list "llminferenceservice" "llminferenceserviceconfig" }}
  - name: {{ $kind }}.{{ $version }}.validate.berth.serving.kserve.io
    matchPolicy: Exact
    {{- include "berth.onWrite" (list $ "validate" $version $kind) | nindent 4 }}
      {{- if eq $kind "llminferenceserviceconfig" }}
      # The presets install whether or not the manager is up yet.
      - name: not-built-in
        expression: request.namespace != {{ quote $.Release.Namespace }} || object.metadata.?labels[?"berth.serving.kserve.io/built-in"].orValue("") != object.metadata.name
      {{- end }}
  {{- end }}
  {{- end }}
  # This one protects the presets that are in use.
  - name: deletion.validate.berth.serving.kserve.io
    {{- include "berth.onDelete" (list . "validate" "v1alpha2" "llminferenceserviceconfig") | nindent 4 }}
