# What hack/generate.sh puts in the chart.
role activator ./internal/activator
ship charts/activator/generated config/rbac/activator/role.yaml
share activator
