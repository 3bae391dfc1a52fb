# What hack/generate.sh puts in the chart.
role isvc-manager ./controllers/isvc/...
ship charts/isvc-manager/crds \
  config/crd/{inferenceservices,inferencegraphs,trainedmodels,servingruntimes,clusterservingruntimes,clusterstoragecontainers,{,cluster}signaturepolicies.berth}.serving.kserve.io.yaml
ship charts/isvc-manager/generated config/rbac/isvc-manager/role.yaml
share isvc-manager
pin isvc-manager storage-initializer sidecar router
