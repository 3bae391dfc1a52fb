{{- /* The runtimes are read as data, so Helm leaves their own placeholders alone. */}}
{{- $known := list }}
{{- $openShift := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $fixedUser := kindIs "bool" .Values.fixedUser | ternary .Values.fixedUser (not $openShift) }}
{{- range $path, $_ := .Files.Glob "generated/*.yaml" }}
{{- $name := base $path | trimSuffix ".yaml" }}
{{- $known = append $known $name }}
{{- $runtime := $.Files.Get $path | fromYaml }}
{{- $changes := get $.Values.runtimes $name | default dict }}
{{- $_ := set $runtime.metadata "labels" (dict "berth.serving.kserve.io/built-in" $runtime.metadata.name) }}
{{- if $changes.disabled }}
{{- $_ := set $runtime.spec "disabled" true }}
{{- end }}
{{- range $container := concat $runtime.spec.containers (dig "workerSpec" "containers" list $runtime.spec) }}
{{- with $changes.image }}
{{- $_ := set $container "image" . }}
{{- end }}
{{- if not $fixedUser }}
{{- $_ := unset $container.securityContext "runAsUser" }}
{{- end }}
{{- end }}
---
{{ toYaml $runtime }}
{{- end }}
{{- range $name, $_ := .Values.runtimes }}
{{- if not (has $name $known) }}
{{- fail (printf "runtimes.%s is not a built-in runtime; use one of %s" $name (join ", " $known)) }}
{{- end }}
{{- end }}
