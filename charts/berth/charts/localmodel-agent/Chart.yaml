apiVersion: v2
name: localmodel-agent
description: Berth's agent on each node of the local model cache
type: application
version: 0.3.0
appVersion: v0.3.0
kubeVersion: ">=1.30.0-0"
