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
---
# The managers find the replicas by this label, and ask them about canaries and queues.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}-peers
  namespace: {{ .Release.Namespace }}
  labels:
    berth.serving.kserve.io/activator: gateways
    {{- include "berth.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "berth.selector" . | nindent 4 }}
  ports:
    - {name: peers, port: 8082, targetPort: peers}
