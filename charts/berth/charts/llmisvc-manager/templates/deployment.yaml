{{- $args := list (print "--sidecar-image=" (include "berth.image" (list . .Values.sidecar.image "sidecar"))) }}
{{- if include "berth.managesCRDs" . }}
{{- $args = append $args (print "--convert-like=" (include "berth.webhook" .)) }}
{{- end }}
{{- include "berth.deployment" (dict "root" . "args" $args "env" (dict "LLM_INFERENCE_SERVICE_CONFIG_PREFIX" .Values.presets.prefix)) }}
