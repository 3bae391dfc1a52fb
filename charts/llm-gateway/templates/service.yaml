apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "berth.selector" . | nindent 4 }}
  ports:
    {{- if .Values.tls.secretName }}
    - {name: https, port: 443, targetPort: 8000}
    {{- else }}
    - {name: http, port: 80, targetPort: 8000}
    {{- end }}
