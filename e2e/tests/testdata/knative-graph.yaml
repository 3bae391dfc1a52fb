apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata:
  name: relay
  namespace: {{json .}}
  annotations:
    serving.kserve.io/deploymentMode: Knative
spec:
  nodes:
    root:
      routerType: Sequence
      steps:
        - {serviceName: iris, dependency: Hard}
