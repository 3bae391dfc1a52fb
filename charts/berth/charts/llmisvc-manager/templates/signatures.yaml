{{- $components := list }}
{{- range $shape := list "" "-leader" "-worker" }}
{{- $components = concat $components (list (print "llminferenceservice-workload" $shape) (print "llminferenceservice-workload" $shape "-prefill")) }}
{{- end }}
{{- include "berth.signedPods" (list . (dict "matchExpressions" (list (dict "key" "app.kubernetes.io/component" "operator" "In" "values" $components)))) }}
