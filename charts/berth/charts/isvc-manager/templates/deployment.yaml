{{- $args := list }}
{{- range $name := list "sidecar" "router" }}
{{- $args = append $args (printf "--%s-image=%s" $name (include "berth.image" (list $ (get $.Values $name).image $name))) }}
{{- end }}
{{- include "berth.deployment" (dict "root" . "args" $args) }}
