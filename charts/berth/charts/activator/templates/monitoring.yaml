{{- $alerts := list (dict "name" "BerthActivatorRefusesRequests" "for" "5m" "severity" "warning"
  "query" "sum by (namespace, service, reason) (rate(berth_activator_refused_requests_total{JOB}[5m])) > 0"
  "summary" "Requests to {{ $labels.namespace }}/{{ $labels.service }} get 503: {{ $labels.reason }}.") }}
{{- $panels := list
  (dict "title" "Requests in flight" "query" "sum by (namespace, service) (berth_activator_requests_in_flight{JOB})")
  (dict "title" "Held requests" "query" "sum by (namespace, service) (berth_activator_held_requests{JOB})")
  (dict "title" "Wake-ups in an hour" "query" "sum by (namespace, service) (increase(berth_activator_wake_ups_total{JOB}[1h]))") }}
{{- include "berth.monitoring" (dict "root" . "alerts" $alerts "panels" $panels) }}
