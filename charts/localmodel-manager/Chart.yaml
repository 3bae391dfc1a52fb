apiVersion: v2
name: localmodel-manager
description: Berth's controller and webhooks for the local model cache
type: application
version: 0.2.0
appVersion: v0.2.0
kubeVersion: ">=1.30.0-0"
