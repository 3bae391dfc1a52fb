{{- /* `make generate` copies this from hack/charts/templates; edit it there. */}}

{{- /* "true" if metrics need a token, and otherwise empty. Only the value false opens them. */}}
{{- define "berth.authenticates" -}}
{{- if ne (toString .Values.metrics.authenticate) "false" }}true{{ end }}
{{- end }}

{{- /*
The optional ServiceMonitor, alert rules and dashboard. Takes a dict of root; manager, if it is one;
noControllers, if it has none; kinds, whose resources it counts;
and further alerts and panels. JOB in a query selects its series.
*/}}
{{- define "berth.monitoring" -}}
{{- $root := .root }}
{{- $metrics := $root.Values.metrics | default dict }}
{{- $name := print (include "berth.clusterName" $root) "-metrics" }}
{{- $own := include "berth.signals" . | replace "JOB" (printf "job=%q" $name) | fromYaml }}
{{- $labels := include "berth.labels" $root | fromYaml }}
{{- $metadata := dict "name" $name "namespace" $root.Release.Namespace "labels" (merge dict $labels ($metrics.labels | default dict)) }}
{{- if $metrics.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "berth.selector" $root | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "berth.selector" $root | nindent 6 }}
  endpoints:
    - port: metrics
      # The label namespace is a model's, not the manager's.
      honorLabels: true
      {{- if include "berth.authenticates" $root }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        {{- if ($root.Values.certManager).enabled }}
        serverName: {{ include "berth.webhook" $root }}.{{ $root.Release.Namespace }}.svc
        ca:
          secret: {name: {{ include "berth.webhook" $root }}-tls, key: ca.crt}
        {{- else }}
        insecureSkipVerify: true
        {{- end }}
      {{- end }}
{{- end }}
{{- if $metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  groups:
    - name: {{ include "berth.clusterName" $root }}
      rules:
        {{- range $own.alerts }}
        - alert: {{ .name }}
          expr: {{ quote .query }}
          for: {{ .for }}
          labels: {severity: {{ .severity }}, component: {{ $root.Chart.Name }}}
          annotations:
            summary: {{ quote .summary }}
            runbook_url: https://github.com/berth-serving/berth/blob/main/docs/alerts.md#{{ .section | default .name | lower }}
        {{- end }}
{{- end }}
{{- if $metrics.dashboard }}
{{- $panels := list }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- range $i, $panel := $own.panels }}
{{- $panels = append $panels (dict "id" (add1 $i) "type" "timeseries" "title" .title "datasource" $source
  "gridPos" (dict "w" 12 "h" 8 "x" (mul (mod $i 2) 12) "y" (mul (div $i 2) 8))
  "fieldConfig" (dict "defaults" (dict "unit" (.unit | default "short")) "overrides" list)
  "targets" (list (dict "refId" "A" "datasource" $source "expr" .query "legendFormat" "__auto"))) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  {{ $name }}.json: {{ dict "uid" (sha256sum $name | trunc 16) "title" (include "berth.clusterName" $root) "tags" (list "berth") "schemaVersion" 39
    "time" (dict "from" "now-6h" "to" "now") "panels" $panels
    "templating" (dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus"))) | toJson | quote }}
{{- end }}
{{- end }}

{{- define "berth.signals" -}}
{{- $component := .root.Chart.Name }}
alerts:
  - name: BerthDown
    query: absent(up{JOB} == 1)
    for: 5m
    severity: critical
    summary: No replica of {{ $component }} answers.
  {{- if not .noControllers }}
  - name: BerthReconcileErrors
    query: sum by (controller) (rate(controller_runtime_reconcile_errors_total{JOB}[5m])) > 0
    for: 15m
    severity: warning
    summary: Requests of {{ $component }} to the API server keep failing. Its log has the error.
  {{- end }}
  {{- if .manager }}
  - name: BerthNoLeader
    query: max(leader_election_master_status{JOB}) == 0
    for: 5m
    severity: critical
    summary: No replica of {{ $component }} holds the lease, so nothing is reconciled. KServe's manager may still have it.
  - name: BerthSlowAdmission
    query: histogram_quantile(0.99, sum by (le) (rate(controller_runtime_webhook_latency_seconds_bucket{JOB}[5m]))) > 1
    for: 15m
    severity: warning
    summary: The webhooks of {{ $component }} take over a second.
  {{- end }}
  {{- range .kinds }}
  - name: Berth{{ . }}NotReady
    section: a-resource-is-not-ready
    query: max by (namespace, name, reason) (berth_{{ lower . }}_problem{JOB, condition="Ready"})
    for: 15m
    severity: warning
    summary: {{ printf "The %s {{ $labels.namespace }}/{{ $labels.name }} is not ready: {{ $labels.reason }}." . | quote }}
  {{- if hasSuffix "InferenceService" . }}
  - name: Berth{{ . }}CanaryFailed
    section: a-canary-has-failed
    query: max by (namespace, name, reason) (berth_{{ lower . }}_problem{JOB, condition="CanaryReady"})
    for: 1m
    severity: warning
    summary: {{ printf "The canary of the %s {{ $labels.namespace }}/{{ $labels.name }} was rolled back: {{ $labels.reason }}." . | quote }}
  {{- end }}
  {{- end }}
  {{- range .alerts }}
  - {{ toYaml . | indent 4 | trim }}
  {{- end }}
panels:
  {{- range .kinds }}
  - title: {{ . }}s by readiness
    query: sum by (ready, reason) (berth_{{ lower . }}s{JOB})
  - title: {{ . }}s' time to Ready, 90th percentile
    query: histogram_quantile(0.9, sum by (le) (rate(berth_{{ lower . }}_time_to_ready_seconds_bucket{JOB}[30m])))
    unit: s
  {{- end }}
  {{- range .panels }}
  - {{ toYaml . | indent 4 | trim }}
  {{- end }}
  {{- if .manager }}
  - title: Admission, 99th percentile
    query: histogram_quantile(0.99, sum by (webhook, le) (rate(controller_runtime_webhook_latency_seconds_bucket{JOB}[5m])))
    unit: s
  {{- end }}
  {{- if not .noControllers }}
  - title: Reconciles by result
    query: sum by (controller, result) (rate(controller_runtime_reconcile_total{JOB}[5m]))
    unit: ops
  - title: Queue depth
    query: sum by (controller) (workqueue_depth{JOB})
  {{- end }}
  - title: API requests by method
    query: sum by (method) (rate(rest_client_requests_total{JOB}[5m]))
    unit: reqps
  - title: Memory
    query: sum by (pod) (process_resident_memory_bytes{JOB})
    unit: bytes
  - title: CPU
    query: sum by (pod) (rate(process_cpu_seconds_total{JOB}[5m]))
  - title: Replicas by version
    query: sum by (version) (berth_build_info{JOB})
{{- end }}
