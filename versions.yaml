# The version of each component. `make generate` copies them into the charts, and `make dist` builds them.
activator: v0.2.0
berth: v0.2.0
example-server: v0.2.0
isvc-manager: v0.3.0
kubectl-berth: v0.2.0
llm-gateway: v0.1.0
llmisvc-manager: v0.3.0
localmodel-agent: v0.3.0
localmodel-manager: v0.3.0
router: v0.3.0
runtimes: v0.3.0
sidecar: v0.3.0
storage-initializer: v0.3.0
