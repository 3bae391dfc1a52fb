{{- /* `make generate` copies this from hack/charts/templates; edit it there. */}}

{{- /* A namespace has one of each component, so names do not depend on the release. */}}
{{- define "berth.name" -}}
berth-{{ .Chart.Name }}
{{- end }}

{{- /* A cluster may have several installations that are limited to namespaces. */}}
{{- define "berth.suffix" -}}
{{- if .Values.watchNamespaces -}}
-{{ gt (len .Release.Namespace) 30 | ternary (sha256sum .Release.Namespace | trunc 10) .Release.Namespace }}
{{- end }}
{{- end }}

{{- define "berth.clusterName" -}}
{{ include "berth.name" . }}{{ include "berth.suffix" . }}
{{- end }}

{{- /* The name of the webhooks' Service, Secret and configurations. */}}
{{- define "berth.webhook" -}}
berth-{{ trimSuffix "-manager" .Chart.Name }}-webhook{{ include "berth.suffix" . }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/part-of: berth
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- /* The namespaces that the component is limited to, joined by commas. Its own is always one. */}}
{{- define "berth.namespaces" -}}
{{- with .Values.watchNamespaces }}
{{- $all := list $.Release.Namespace }}
{{- range . }}{{ $all = append $all (toString . | trim) }}{{ end }}
{{- uniq $all | sortAlpha | join "," }}
{{- end }}
{{- end }}

{{- /* "true" if the component upgrades its CRDs, and otherwise empty. */}}
{{- define "berth.managesCRDs" -}}
{{- if kindIs "bool" .Values.manageCRDs | ternary .Values.manageCRDs (not .Values.watchNamespaces) }}true{{ end }}
{{- end }}

{{- /* Takes a list of the root context, an image's values and, unless that is the chart's own, its component. */}}
{{- define "berth.image" -}}
{{- $root := index . 0 }}{{ $image := index . 1 }}
{{- $version := $root.Chart.AppVersion }}
{{- if eq (len .) 3 }}{{ $version = get ($root.Files.Get "generated/versions.yaml" | fromYaml) (index . 2) }}{{ end }}
{{- $tag := $image.tag | default ($root.Values.global).imageTag | default $version }}
{{- $repository := trimSuffix "/" $image.repository }}
{{- if and ($root.Values.global).imageRegistry (hasPrefix "ghcr.io/berth-serving/" $repository) }}
{{- $repository = print (trim $root.Values.global.imageRegistry | trimSuffix "/") "/" (base $repository) }}
{{- end }}
{{- printf "%s:%v" $repository (kindIs "string" $tag | ternary $tag (int64 $tag)) }}
{{- end }}
