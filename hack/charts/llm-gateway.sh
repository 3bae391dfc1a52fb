# What hack/generate.sh puts in the chart.
role llm-gateway ./internal/dataplane/gateway/...
ship charts/llm-gateway/crds config/crd/{apikeys,modelgrants,usagelimits,clusterusagelimits,usagereports}.berth.serving.kserve.io.yaml
ship charts/llm-gateway/generated config/rbac/llm-gateway/role.yaml
share llm-gateway
