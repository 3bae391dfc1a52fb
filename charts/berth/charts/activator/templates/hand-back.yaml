{{- /* The right to change Services exists only during an uninstall. */}}
{{- $name := print (include "berth.clusterName" .) "-hand-back" }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $labels := dict "app.kubernetes.io/name" "activator-hand-back" "app.kubernetes.io/part-of" "berth" }}
{{- $metadata := dict "name" $name "labels" $labels "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook) }}
{{- $rules := append (.Files.Get "generated/role.yaml" | fromYaml).rules (dict "apiGroups" (list "") "resources" (list "services") "verbs" (list "patch")) }}
{{- $withdraw := dict "apiGroups" (list "") "resources" (list "services") "resourceNames" (list (include "berth.name" .)) "verbs" (list "delete") }}
{{- $grants := dict .Release.Namespace (list $withdraw) }}
{{- range include "berth.namespaces" . | splitList "," }}
  {{- $_ := set $grants . (concat $rules (get $grants . | default list)) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- merge (dict "namespace" .Release.Namespace) $metadata | toYaml | nindent 2 }}
{{- range $namespace, $granted := $grants }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $placed := merge (empty $namespace | ternary dict (dict "namespace" $namespace)) $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $placed | nindent 2 }}
rules: {{- toYaml $granted | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $placed | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- dict "name" $name "namespace" .Release.Namespace "labels" $labels "annotations" $hook | toYaml | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers:
        - {{ include "activator.container" . | indent 10 | trim }}
          args:
            - hand-back
            - --service={{ include "berth.name" . }}
            - --watch-namespaces={{ include "berth.namespaces" . }}
      {{- include "berth.placement" . | trim | nindent 6 }}
