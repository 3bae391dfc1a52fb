# What hack/generate.sh puts in the chart.
role localmodel-agent ./controllers/localmodel/agent
ship charts/localmodel-agent/crds config/crd/localmodelnodes.serving.kserve.io.yaml
ship charts/localmodel-agent/generated config/rbac/localmodel-agent/role.yaml
share localmodel-agent
