apiVersion: v2
name: runtimes
description: Berth's built-in ClusterServingRuntimes
type: application
version: 0.3.0
kubeVersion: ">=1.30.0-0"
