{{- $store := .Values.store }}
{{- if and $store.strict (not $store.secretName) }}{{ fail "store.strict needs store.secretName" }}{{ end -}}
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
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    {{- /* The replicas find each other by this label, and a gateway-only service admits only pods that have it. */}}
    {{- $gateway := dict "labels" (dict "berth.serving.kserve.io/llm-gateway" "true") }}
    metadata: {{- merge $gateway (include "berth.podMetadata" . | fromYaml) | toYaml | nindent 6 }}
    spec:
      serviceAccountName: {{ include "berth.name" . }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: {{ include "berth.image" (list . .Values.image) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ print "--audience=" .Values.audience | quote }}
            - {{ print "--salt-secret=" .Values.saltSecret | quote }}
            - --max-body={{ int64 .Values.maxBody }}
            - --max-per-pod={{ int .Values.maxPerPod }}
            - --max-queued={{ int .Values.maxQueued }}
            - --queue-timeout={{ include "berth.time" .Values.queueTimeout }}
            - --report-interval={{ include "berth.time" .Values.reportInterval }}
            - --report-days={{ int .Values.reportDays }}
            - --memory-limit=$(MEMORY_LIMIT)
            {{- if include "berth.managesCRDs" . }}
            - --upgrade-crds
            {{- end }}
            {{- if .Values.allowMediaURLs }}
            - --allow-media-urls
            {{- end }}
            {{- if $store.strict }}
            - --strict-store
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --cert-dir=/certs
            {{- end }}
            {{- include "berth.args" . | trim | nindent 12 }}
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
            {{- with $store.secretName }}
            - name: STORE_URL
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $store.key }}}
            {{- end }}
          ports:
            - {name: callers, containerPort: 8000}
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
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- with .Values.tls.secretName }}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: certs
          secret:
            secretName: {{ quote . }}
      {{- end }}
      {{- include "berth.spread" . | nindent 6 }}
      {{- include "berth.placement" . | trim | nindent 6 }}
{{- include "berth.budget" . }}
