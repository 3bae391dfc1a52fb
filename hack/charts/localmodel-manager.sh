# What hack/generate.sh puts in the chart.
role localmodel-manager ./controllers/localmodel/fleet
ship charts/localmodel-manager/crds \
  config/crd/{localmodelcaches,localmodelnamespacecaches,localmodelnodegroups,localmodelnodes,clusterstoragecontainers}.serving.kserve.io.yaml
ship charts/localmodel-manager/generated config/rbac/localmodel-manager/role.yaml
share localmodel-manager
pin localmodel-manager storage-initializer
