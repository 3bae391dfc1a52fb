# What hack/generate.sh puts in the chart.
role activator ./internal/dataplane/activator
ship charts/activator/generated config/rbac/activator/role.yaml
share activator
