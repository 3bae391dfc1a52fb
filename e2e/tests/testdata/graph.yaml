apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata:
  name: garden
  namespace: {{json .}}
spec:
  nodes:
    root:
      routerType: Switch
      steps:
        - {nodeName: chain, condition: instances.1}
        - {nodeName: either, condition: instances.0}
    chain:
      routerType: Sequence
      steps:
        - {serviceName: iris, dependency: Hard}
        - {nodeName: both, data: $request, condition: predictions.0}
        - {serviceUrl: "http://peer/echo", data: $response}
    both:
      routerType: Ensemble
      steps:
        - {name: iris, serviceName: iris, dependency: Hard}
        - {name: loud, serviceName: loud, dependency: Hard}
    either:
      routerType: Splitter
      steps:
        - {serviceName: iris, weight: 50}
        - {serviceName: loud, weight: 50}
