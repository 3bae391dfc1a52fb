{{- /* `make generate` copies this from hack/charts/templates; edit it there. */}}

{{- define "berth.webhookService" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.webhook" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  selector: {{- include "berth.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: webhook}
{{- if (.Values.certManager).enabled }}
{{ include "berth.certificate" . }}
{{- end }}
{{- end }}

{{- /* Unless the user names an issuer, the chart has a lasting authority, so that a renewal needs no new trust. */}}
{{- define "berth.certificate" -}}
{{- $name := include "berth.webhook" . }}
{{- $issuer := .Values.certManager.issuerRef }}
{{- $objects := list }}
{{- if not $issuer }}
{{- $issuer = dict "name" $name }}
{{- $root := print $name "-root" }}{{ $authority := print $name "-ca" }}
{{- $objects = list
  (list "Issuer" $root (dict "selfSigned" dict))
  (list "Certificate" $authority (dict "isCA" true "commonName" "berth-webhook-ca" "duration" "87600h" "secretName" $authority
    "privateKey" (dict "rotationPolicy" "Never") "issuerRef" (dict "name" $root)))
  (list "Issuer" $name (dict "ca" (dict "secretName" $authority))) }}
{{- end }}
{{- $leaf := dict "dnsNames" (list (printf "%s.%s.svc" $name .Release.Namespace)) "secretName" (print $name "-tls") "issuerRef" $issuer }}
{{- range append $objects (list "Certificate" $name $leaf) }}
---
apiVersion: cert-manager.io/v1
kind: {{ index . 0 }}
metadata:
  name: {{ index . 1 }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
spec: {{- index . 2 | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- /* The fields that every webhook has. Takes a list of the root context and a path. The manager fills in caBundle. */}}
{{- define "berth.client" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service:
    name: {{ include "berth.webhook" (index . 0) }}
    namespace: {{ (index . 0).Release.Namespace }}
    path: {{ index . 1 }}
{{- with include "berth.namespaces" (index . 0) }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ splitList "," . | toJson }}}
{{- end }}
{{- end }}

{{- /* Takes a list of the root context, mutate or validate, a version, a lower-case kind and a list of operations. */}}
{{- define "berth.kindClient" -}}
{{- $version := index . 2 }}{{ $kind := index . 3 -}}
{{ include "berth.client" (list (index . 0) (printf "/%s-serving-kserve-io-%s-%s" (index . 1) $version $kind)) }}
rules:
  - apiGroups: [serving.kserve.io]
    apiVersions: [{{ $version }}]
    resources: [{{ $kind }}s]
    operations: {{ index . 4 | toJson }}
{{- end }}

{{- /* A webhook on creation and update, but for its name. Takes the first four of that list. Further matchConditions may follow. */}}
{{- define "berth.onWrite" -}}
{{ include "berth.kindClient" (append . (list "CREATE" "UPDATE")) }}
failurePolicy: Fail
matchConditions:
  # A finalizer can be removed even while the manager is down.
  - name: not-being-deleted
    expression: "!has(object.metadata.deletionTimestamp)"
{{- end }}

{{- /* The same for deletion. It fails open, so that a deletion never hangs. */}}
{{- define "berth.onDelete" -}}
{{ include "berth.kindClient" (append . (list "DELETE")) }}
failurePolicy: Ignore
timeoutSeconds: 5
{{- end }}

{{- /* The head of a webhook configuration. Takes a list of the root context and Mutating or Validating. */}}
{{- define "berth.webhooks" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ index . 1 }}WebhookConfiguration
metadata:
  name: {{ include "berth.webhook" (index . 0) }}
  labels: {{- include "berth.labels" (index . 0) | nindent 4 }}
  {{- with index . 0 }}
  {{- if (.Values.certManager).enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "berth.webhook" . }}
  {{- end }}
  {{- end }}
{{- end }}
