{{- $args := list }}
{{- if include "berth.managesCRDs" . }}
{{- $args = list (print "--convert-like=" (include "berth.webhook" .)) }}
{{- end }}
{{- include "berth.deployment" (dict "root" . "args" $args "env" (dict "LLM_INFERENCE_SERVICE_CONFIG_PREFIX" .Values.presets.prefix)) }}
