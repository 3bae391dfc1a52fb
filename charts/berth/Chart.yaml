apiVersion: v2
name: berth
description: Any of Berth's components in one release
type: application
version: 0.2.0
appVersion: v0.2.0
kubeVersion: ">=1.30.0-0"
# The folder charts/ links to each of these, so a package has the versions that were beside it.
dependencies:
  - {name: isvc-manager, version: ">=0.0.0-0", condition: isvc-manager.enabled}
  - {name: runtimes, version: ">=0.0.0-0", condition: runtimes.enabled}
  - {name: llmisvc-manager, version: ">=0.0.0-0", condition: llmisvc-manager.enabled}
  - {name: localmodel-manager, version: ">=0.0.0-0", condition: localmodel-manager.enabled}
  - {name: localmodel-agent, version: ">=0.0.0-0", condition: localmodel-agent.enabled}
  - {name: activator, version: ">=0.0.0-0", condition: activator.enabled}
  - {name: llm-gateway, version: ">=0.0.0-0", condition: llm-gateway.enabled}
