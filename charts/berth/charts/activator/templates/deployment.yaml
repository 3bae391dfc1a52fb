apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
  # With no replica ready, the managers would wake every model.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    {{- /* The NetworkPolicies that the activator writes admit only pods with this label. */}}
    {{- $checks := dict "labels" (dict "berth.serving.kserve.io/checks-network-policies" "true") }}
    metadata: {{- merge $checks (include "berth.podMetadata" . | fromYaml) | toYaml | nindent 6 }}
    spec:
      serviceAccountName: {{ include "berth.name" . }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      containers:
        - {{ include "activator.container" . | indent 10 | trim }}
          args:
            - --idle-timeout={{ include "berth.time" .Values.idleTimeout }}
            - --wake-timeout={{ include "berth.time" .Values.wakeTimeout }}
            - --scale-down-delay={{ include "berth.time" .Values.scaleDownDelay }}
            - --max-held={{ int .Values.maxHeld }}
            - --max-held-total={{ int .Values.maxHeldTotal }}
            - --memory-limit=$(MEMORY_LIMIT)
            {{- include "berth.args" . | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
            - {name: peers, containerPort: 8082}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            initialDelaySeconds: 30
            timeoutSeconds: 5
      {{- include "berth.spread" . | nindent 6 }}
      {{- include "berth.placement" . | trim | nindent 6 }}
---
# The managers and the replicas find the replicas by this label.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    berth.serving.kserve.io/activator: replicas
    # The managers add this to the timeout of a route to a model that sleeps.
    berth.serving.kserve.io/wake-timeout: {{ include "berth.time" .Values.wakeTimeout | quote }}
    {{- include "berth.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "berth.selector" . | nindent 4 }}
  ports:
    - {name: peers, port: 8082, targetPort: peers}
{{- include "berth.budget" . }}
