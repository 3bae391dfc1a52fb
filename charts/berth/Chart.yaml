apiVersion: v2
name: berth
description: Any of Berth's components in one release
type: application
version: 0.2.0
appVersion: v0.2.0
kubeVersion: ">=1.30.0-0"
# `make generate` copies these into charts/, so that a checkout installs as it is. Flux would drop symlinks.
dependencies:
  - {name: isvc-manager, repository: "file://../isvc-manager", version: ">=0.0.0-0", condition: isvc-manager.enabled}
  - {name: runtimes, repository: "file://../runtimes", version: ">=0.0.0-0", condition: runtimes.enabled}
  - {name: llmisvc-manager, repository: "file://../llmisvc-manager", version: ">=0.0.0-0", condition: llmisvc-manager.enabled}
  - {name: localmodel-manager, repository: "file://../localmodel-manager", version: ">=0.0.0-0", condition: localmodel-manager.enabled}
  - {name: localmodel-agent, repository: "file://../localmodel-agent", version: ">=0.0.0-0", condition: localmodel-agent.enabled}
  - {name: activator, repository: "file://../activator", version: ">=0.0.0-0", condition: activator.enabled}
  - {name: llm-gateway, repository: "file://../llm-gateway", version: ">=0.0.0-0", condition: llm-gateway.enabled}
