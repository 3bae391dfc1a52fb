{{- $image := include "berth.image" (list . .Values.image) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
  # Neither a model nor a download stops with its agent.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata: {{- include "berth.podMetadata" . | nindent 6 }}
    spec:
      serviceAccountName: {{ include "berth.name" . }}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet creates the folder for root, and applies no fsGroup to a hostPath.
        - name: prepare
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [prepare]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cache, mountPath: /mnt/models}
      containers:
        - name: agent
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ printf "--host-path=%s" .Values.hostPath | quote }}
            {{- include "berth.args" . | trim | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # Downloads run as this user too.
            runAsUser: 1000
            runAsGroup: 1000
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /mnt/models}
      volumes:
        - name: cache
          hostPath: {path: {{ quote .Values.hostPath }}, type: DirectoryOrCreate}
      {{- include "berth.placement" . | trim | nindent 6 }}
