{{- $args := list }}
{{- range $name := list "sidecar" "router" }}
{{- /* helm upgrade --reuse-values from a version without these leaves them unset. */}}
{{- with get $.Values $name }}
{{- $args = append $args (printf "--%s-image=%s" $name (include "berth.image" (list $ .image $name))) }}
{{- end }}
{{- end }}
{{- include "berth.deployment" (dict "root" . "args" $args) }}
