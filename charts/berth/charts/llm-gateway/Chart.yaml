apiVersion: v2
name: llm-gateway
description: One address for Berth's language models, with keys, limits, usage and cache-aware routing
type: application
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.30.0-0"
