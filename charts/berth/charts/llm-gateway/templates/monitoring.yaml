{{- $requests := "gen_ai_server_request_duration_seconds_count" }}
{{- $alerts := list
  (dict "name" "BerthGatewayStoreDown" "for" "2m" "severity" (.Values.store.strict | ternary "critical" "warning")
    "query" "max(berth_gateway_store_down{JOB}) == 1"
    "summary" (print "The gateway's store does not answer, so " (.Values.store.strict | ternary "requests with a limit get 503." "limits are counted in memory.")))
  (dict "name" "BerthGatewayReportsFail" "for" "10m" "severity" "warning"
    "query" "sum(rate(berth_gateway_failed_reports_total{JOB}[5m])) > 0"
    "summary" "The gateway cannot write UsageReports, so a restart would lose usage. Its log has the error.")
  (dict "name" "BerthGatewayErrors" "for" "5m" "severity" "warning"
    "query" (printf `sum by (gen_ai_request_model) (rate(%s{JOB, error_type=~"5.."}[5m])) / sum by (gen_ai_request_model) (rate(%s{JOB}[5m])) > 0.05` $requests $requests)
    "summary" "Over 5% of the requests for {{ $labels.gen_ai_request_model }} fail with a 5xx status.") }}
{{- $quantile := "histogram_quantile(0.9, sum by (gen_ai_request_model, le) (rate(gen_ai_server_%s_seconds_bucket{JOB}[5m])))" }}
{{- $panels := list
  (dict "title" "Requests by model" "unit" "reqps" "query" (printf "sum by (gen_ai_request_model) (rate(%s{JOB}[5m]))" $requests))
  (dict "title" "Errors by model" "unit" "reqps" "query" (printf `sum by (gen_ai_request_model, error_type) (rate(%s{JOB, error_type!=""}[5m]))` $requests))
  (dict "title" "Tokens a second by namespace" "query" "sum by (caller_namespace, gen_ai_token_type) (rate(gen_ai_client_token_usage_sum{JOB}[5m]))")
  (dict "title" "Refused requests" "unit" "reqps" "query" "sum by (caller_namespace, reason) (rate(berth_gateway_refused_requests_total{JOB}[5m]))")
  (dict "title" "Time to first token, 90th percentile" "unit" "s" "query" (printf $quantile "time_to_first_token"))
  (dict "title" "Time for each output token, 90th percentile" "unit" "s" "query" (printf $quantile "time_per_output_token"))
  (dict "title" "Request duration, 90th percentile" "unit" "s" "query" (printf $quantile "request_duration"))
  (dict "title" "Queued requests" "query" "sum by (namespace, service) (berth_gateway_queued_requests{JOB})") }}
{{- include "berth.monitoring" (dict "root" . "noControllers" true "alerts" $alerts "panels" $panels) }}
