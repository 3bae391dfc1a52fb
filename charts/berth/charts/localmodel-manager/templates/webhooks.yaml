{{ include "berth.webhookService" . }}
---
{{ include "berth.webhooks" (list . "Validating") }}
webhooks:
  {{- range $kind := list "localmodelcache" "localmodelnamespacecache" "localmodelnodegroup" }}
  - name: {{ $kind }}.validate.berth.serving.kserve.io
    {{- include "berth.onWrite" (list $ "validate" "v1alpha1" $kind) | nindent 4 }}
  {{- end }}
  {{- /* If these are skipped, a copy still stays on its node while a pod uses it. */}}
  {{- range $kind := list "localmodelcache" "localmodelnamespacecache" }}
  - name: {{ $kind }}.delete.berth.serving.kserve.io
    {{- include "berth.onDelete" (list $ "validate" "v1alpha1" $kind) | nindent 4 }}
  {{- end }}
