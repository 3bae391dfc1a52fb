{{- /* `make generate` copies this from hack/charts/templates; edit it there. */}}

{{- /*
A component's account and rights: those in generated/role.yaml, and those given. Takes a dict of root,
and optionally the rules cluster, for the whole cluster, and own, for the component's namespace.
*/}}
{{- define "berth.account" -}}
{{- $root := .root }}
{{- $cluster := .cluster | default list }}
{{- $byNamespace := dict $root.Release.Namespace (.own | default list) }}
{{- $generated := ($root.Files.Get "generated/role.yaml" | fromYaml).rules }}
{{- with include "berth.namespaces" $root }}
  {{- $split := include "berth.splitRules" $generated | fromYaml }}
  {{- $cluster = concat $split.shared $cluster }}
  {{- range splitList "," . }}
    {{- $_ := set $byNamespace . (concat $split.namespaced (get $byNamespace . | default list)) }}
  {{- end }}
{{- else }}
  {{- $cluster = concat $generated $cluster }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "berth.name" $root }}
  namespace: {{ $root.Release.Namespace }}
  labels: {{- include "berth.labels" $root | nindent 4 }}
{{- include "berth.grant" (list $root "" $cluster) }}
{{- range $namespace, $rules := $byNamespace }}
{{- include "berth.grant" (list $root $namespace $rules) }}
{{- end }}
{{- end }}

{{- /* Parts rules for a component that is limited to namespaces. It may read what those share and review tokens, and change nothing else. */}}
{{- define "berth.splitRules" -}}
{{- $shared := list "clusterservingruntimes" "clusterstoragecontainers" "localmodelcaches" "gateways" "gatewayclasses" "ingressclasses" "clusterusagelimits" "clustersignaturepolicies" "tokenreviews" }}
{{- $withheld := list "clusterroles" "clusterrolebindings" "customresourcedefinitions" "customresourcedefinitions/status" }}
{{- $split := dict "shared" list "namespaced" list }}
{{- range $rule := . }}
  {{- range $resource := $rule.resources }}
    {{- if not (has $resource $withheld) }}
      {{- $side := has $resource $shared | ternary "shared" "namespaced" }}
      {{- $_ := set $split $side (append (get $split $side) (merge (dict "resources" (list $resource)) $rule)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toYaml $split }}
{{- end }}

{{- /* A role and its binding, if there are rules. Takes a list of the root context, a namespace or "", and the rules. */}}
{{- define "berth.grant" -}}
{{- $root := index . 0 }}{{ $namespace := index . 1 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (include "berth.clusterName" $root) "labels" (include "berth.labels" $root | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with index . 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "berth.name" $root }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}
{{- end }}

{{- /* The right to upgrade the chart's CRDs, as an entry of a YAML list, if the component does that. */}}
{{- define "berth.crdRule" -}}
{{- if include "berth.managesCRDs" . -}}
# A server-side apply names what it creates, so even that right is limited.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    {{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
    - {{ base $path | trimSuffix ".yaml" }}
    {{- end }}
  verbs: [get, list, watch, create, patch]
{{- end }}
{{- end }}

{{- /*
Adds the chart's kinds to Kubernetes' roles view, edit and admin. Those may read each kind, and the last two may write the
namespaced ones, but never a status. Takes a dict of root and, optionally, readOnly: the kinds that only Berth writes.
*/}}
{{- define "berth.userRoles" -}}
{{- $root := .root }}
{{- $rules := dict "view" list "edit" list }}
{{- range $path, $_ := $root.Files.Glob "crds/*.yaml" }}
  {{- $name := base $path | trimSuffix ".yaml" | splitn "." 2 }}
  {{- $rule := dict "apiGroups" (list $name._1) "resources" (list $name._0) }}
  {{- $_ := set $rules "view" (append $rules.view (merge (dict "verbs" (list "get" "list" "watch")) $rule)) }}
  {{- if and (contains "\n  scope: Namespaced\n" ($root.Files.Get $path)) (not (has $name._0 ($.readOnly | default list))) }}
    {{- $_ := set $rules "edit" (append $rules.edit (merge (dict "verbs" (list "create" "update" "patch" "delete" "deletecollection")) $rule)) }}
  {{- end }}
{{- end }}
{{- range $role, $granted := $rules }}
{{- $labels := include "berth.labels" $root | fromYaml }}
{{- if ne (toString $root.Values.aggregateRoles) "false" }}
{{- $_ := set $labels (print "rbac.authorization.k8s.io/aggregate-to-" $role) "true" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.clusterName" $root }}-{{ $role }}
  labels: {{- toYaml $labels | nindent 4 }}
rules: {{- toYaml $granted | nindent 2 }}
{{- end }}
{{- end }}

{{- /* A manager's account and rights, and its users' roles. Takes a dict of root and lease. */}}
{{- define "berth.rbac" -}}
{{- $rules := include "berth.managerRules" . | fromYaml }}
{{- include "berth.account" (set $rules "root" .root) }}
{{- include "berth.userRoles" . }}
{{- end }}

{{- define "berth.managerRules" -}}
{{- $lease := .lease }}
{{- with .root }}
{{- $webhook := include "berth.webhook" . }}
{{- $ownCertificate := not (.Values.certManager).enabled }}
cluster:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $webhook }}]
    verbs: [get, list, watch{{ if $ownCertificate }}, update{{ end }}]
  {{- include "berth.crdRule" . | nindent 2 }}
  {{- if .Values.kserveNamespaces }}
  # To see KServe's manager in another namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $lease }}]
    verbs: [get]
  {{- end }}
own:
  # RBAC cannot limit a plain create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $lease }}]
    verbs: [get, update]
  {{- if $ownCertificate }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $webhook }}]
    verbs: [update]
  {{- end }}
{{- end }}
{{- end }}
