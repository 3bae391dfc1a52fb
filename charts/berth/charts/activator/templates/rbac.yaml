{{- /* A Role cannot grant this, and NetworkPolicies select namespaces by their labels. */}}
{{- $namespaces := dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "list" "watch") }}
{{ include "berth.account" (dict "root" . "cluster" (empty .Values.watchNamespaces | ternary list (list $namespaces))) }}
