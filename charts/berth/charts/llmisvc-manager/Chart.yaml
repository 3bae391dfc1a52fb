apiVersion: v2
name: llmisvc-manager
description: Berth's controller and webhooks for LLMInferenceService, with its presets
type: application
version: 0.3.0
appVersion: v0.3.0
kubeVersion: ">=1.30.0-0"
