{{- /* `make generate` copies this from hack/charts/templates; edit it there. */}}

{{- /* The values that every pod spec takes as they are. */}}
{{- define "berth.placement" -}}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A pod's metadata. */}}
{{- define "berth.podMetadata" -}}
labels: {{- merge (include "berth.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with .Values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- /* Replicas prefer different nodes. This goes in a pod spec. */}}
{{- define "berth.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "berth.selector" . | nindent 8 }}
{{- end }}

{{- /* A budget for a single replica would only block a drain. */}}
{{- define "berth.budget" -}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
{{- end }}
{{- end }}

{{- /* A time as a flag takes it. */}}
{{- define "berth.time" -}}
{{- $text := kindIs "string" . | ternary . (int64 .) | toString | trim }}
{{- $text }}{{ if regexMatch "^[0-9]+$" $text }}s{{ end }}
{{- end }}

{{- /* The flags that every component has, and then the user's. It is a YAML list, and may be empty. */}}
{{- define "berth.args" -}}
{{- if include "berth.authenticates" . }}
- --metrics-authenticate
{{- end }}
{{- with include "berth.namespaces" . }}
- --watch-namespaces={{ . }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- /*
GOMEMLIMIT as a YAML dict, which is empty without a memory limit. It is 80% of that limit, because
Go does not count the program's own file or the kernel's buffers.
*/}}
{{- define "berth.memoryEnv" -}}
{{- $limit := ((.Values.resources).limits).memory | toString }}
{{- $number := regexFind "^[0-9.]+([eE][+]?[0-9]+)?" $limit }}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- with div (mulf $number (get $units (trimPrefix $number $limit)) 0.8 | int64) 1048576 }}
GOMEMLIMIT: {{ . }}MiB
{{- end }}
{{- end }}

{{- /* A manager's Deployment. Takes a dict of root, a list of further args, and optionally a dict env. */}}
{{- define "berth.deployment" -}}
{{- $own := . }}
{{- with .root -}}
{{- $certManager := (.Values.certManager).enabled -}}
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
  template:
    metadata: {{- include "berth.podMetadata" . | nindent 6 }}
    spec:
      serviceAccountName: {{ include "berth.name" . }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: {{ include "berth.image" (list . .Values.image) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --leader-elect
            {{- with .Values.kserveNamespaces }}
            - {{ printf "--kserve-namespaces=%s" (join "," .) | quote }}
            {{- end }}
            {{- if $certManager }}
            - --webhook-cert-dir=/certs
            {{- else }}
            - --manage-webhook-cert={{ include "berth.webhook" . }}
            {{- end }}
            {{- if include "berth.managesCRDs" . }}
            - --upgrade-crds
            {{- end }}
            - {{ printf "--storage-initializer-image=%s" (include "berth.image" (list . .Values.storageInitializer.image "storage-initializer")) | quote }}
            {{- range $own.args }}
            - {{ quote . }}
            {{- end }}
            {{- include "berth.args" . | trim | nindent 12 }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- range $name, $value := omit (mergeOverwrite (include "berth.memoryEnv" . | fromYaml) (.Values.extraEnv | default dict) ($own.env | default dict)) "POD_NAMESPACE" }}
            - {name: {{ quote $name }}, value: {{ kindIs "float64" $value | ternary (int64 $value) $value | quote }}}
            {{- end }}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          lifecycle:
            # The API server keeps calling the webhooks until it has seen this pod leave the Service.
            preStop:
              sleep: {seconds: 3}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if $certManager }}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: certs
          secret:
            secretName: {{ include "berth.webhook" . }}-tls
      {{- end }}
      {{- include "berth.spread" . | nindent 6 }}
      {{- include "berth.placement" . | trim | nindent 6 }}
{{- include "berth.budget" . }}
{{- end }}
{{- end }}
