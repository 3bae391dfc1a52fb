{{- /* What the replicas' container and the uninstall hook's have in common. */}}
{{- define "activator.container" -}}
name: activator
image: {{ include "berth.image" (list . .Values.image) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - name: POD_NAMESPACE
    valueFrom:
      fieldRef: {fieldPath: metadata.namespace}
  - name: POD_IP
    valueFrom:
      fieldRef: {fieldPath: status.podIP}
  - name: MEMORY_LIMIT
    valueFrom:
      resourceFieldRef: {resource: limits.memory}
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
