{{- with .Values.settings }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: inferenceservice-config
  namespace: {{ $.Release.Namespace }}
  annotations:
    # Without it, the next installation would move every route to the default domain.
    helm.sh/resource-policy: keep
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
  {{- end }}
{{- end }}
