{{- /* The presets are read as data, so Helm leaves their own templates alone. */}}
{{- if .Values.presets.install }}
{{- range $path, $_ := .Files.Glob "generated/presets/*.yaml" }}
{{- $preset := $.Files.Get $path | fromYaml }}
{{- $name := print $.Values.presets.prefix (trimPrefix "kserve-" $preset.metadata.name) }}
{{- $_ := set $preset "metadata" (dict "name" $name "namespace" $.Release.Namespace "labels" (dict "berth.serving.kserve.io/built-in" $name)) }}
{{- /* OpenShift refuses a fixed uid, and gives each pod one from its namespace's range. */}}
{{- if $.Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $scheduler := dig "router" "scheduler" dict $preset.spec }}
{{- range concat (dig "template" "containers" list $preset.spec) (dig "template" "containers" list $scheduler) (dig "tokenizer" "template" "containers" list $scheduler) }}
{{- $_ := unset (.securityContext | default dict) "runAsUser" }}
{{- end }}
{{- end }}
---
{{ toYaml $preset }}
{{- end }}
{{- end }}
