apiVersion: v2
name: activator
description: Wakes Berth's models from zero, scales them on requests, and splits a canary's traffic
type: application
version: 0.2.0
appVersion: v0.2.0
kubeVersion: ">=1.30.0-0"
