# What hack/generate.sh puts in the chart.
"$tools/presetgen" hack/presets config/presets
role llmisvc-manager ./controllers/llmisvc/...
ship charts/llmisvc-manager/crds \
  config/crd/{llminferenceservices,llminferenceserviceconfigs,clusterstoragecontainers,{,cluster}signaturepolicies.berth}.serving.kserve.io.yaml
ship charts/llmisvc-manager/generated config/rbac/llmisvc-manager/role.yaml
ship charts/llmisvc-manager/generated/presets config/presets/*.yaml
share llmisvc-manager
pin llmisvc-manager storage-initializer sidecar
