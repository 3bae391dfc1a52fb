{{- /* crd-ref-docs renders docs/api.md from this. Anchors have the version, since versions share names. */ -}}
{{- define "gvList" -}}
<!-- `make generate` writes this from the comments in apis/. -->
# API reference

`kubectl explain` shows the same text, and the fields of the types that have no link here. A predictor, transformer,
explainer and `workerSpec` also take every field of a pod, and a `model` every field of a container.

| Version | Kinds |
|---|---|
{{- range $gv := . }}
| `{{ .GroupVersionString }}` | {{ range $i, $kind := .SortedKinds }}{{ if $i }}, {{ end }}{{ template "link" ($gv.TypeForKind $kind) }}{{ end }} |
{{- end }}
{{- range . }}

## {{ .Version }}
{{- range .SortedTypes }}
{{- if and (markdownShouldRenderType .) .Members }}

### {{ .Name }} ({{ base .Package }})

{{ template "prose" .Doc }}

| Field | Type | Meaning |
|---|---|---|
{{- range .Members }}
| `{{ .Name }}` | {{ template "link" .Type }} | {{ template "prose" .Doc }}{{ template "rules" . }} |
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{ end }}

{{- define "link" -}}
{{- /* Kind 4 is a pointer, and 5 a slice. */ -}}
{{- if .ValueType }}map of {{ template "link" .ValueType }}
{{- else if eq (toString .Kind) "5" }}list of {{ template "link" .UnderlyingType }}
{{- else if and .UnderlyingType (not .Members) (or (eq (toString .Kind) "4") (contains "/apis/serving" .Package)) }}{{ template "link" .UnderlyingType }}
{{- else if and (regexMatch "/berth/apis/(serving|berth)/v" .Package) .Members }}[{{ .Name }}](#{{ lower .Name }}-{{ base .Package }})
{{- else }}{{ .Name }}
{{- end }}
{{- end }}

{{- define "prose" }}{{ regexReplaceAll `\s+` . " " | trim | replace "|" `\|` | replace "<" "&lt;" }}{{ end }}

{{- define "rules" -}}
{{- with .Default }} Default: `{{ . }}`.{{ end }}
{{- range .Validation }}{{ if not (or (hasPrefix "Optional" .) (contains "Pattern" .) (hasPrefix "Schemaless" .) (hasPrefix "Type" .)) }} `{{ trimSuffix ": {}" . | replace "|" `\|` }}`{{ end }}{{ end }}
{{- end }}
