{{- with .Values.jobNamespace }}
{{- $live := lookup "v1" "Namespace" "" . }}
{{- if or (not $live) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $.Release.Name) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  annotations:
    # It holds the operator's credentials.
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
