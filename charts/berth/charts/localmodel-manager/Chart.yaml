apiVersion: v2
name: localmodel-manager
description: Berth's controller and webhooks for the local model cache
type: application
version: 0.3.0
appVersion: v0.3.0
kubeVersion: ">=1.30.0-0"
