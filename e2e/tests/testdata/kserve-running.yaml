# What KServe v0.18 leaves for a service, a graph and a language model, with this project's images.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: echo
  annotations: {serving.kserve.io/deploymentMode: Standard}
  finalizers: [inferenceservice.finalizers]
spec:
  predictor:
    containers:
      - {name: kserve-container, image: {{json .Peer}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: &echo
  name: echo-predictor
  labels: {app: isvc.echo-predictor, component: predictor, serving.kserve.io/inferenceservice: echo}
  annotations: {serving.kserve.io/deploymentMode: Standard}
spec:
  selector:
    matchLabels: {app: isvc.echo-predictor}
  template:
    metadata: *echo
    spec:
      containers:
        - name: kserve-container
          image: {{json .Peer}}
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: echo-predictor
  labels: {app: isvc.echo-predictor, component: predictor, serving.kserve.io/inferenceservice: echo}
spec:
  selector: {app: isvc.echo-predictor}
  ports: [{name: echo-predictor, port: 80, targetPort: 8080}]
---
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata:
  name: relay
  annotations: {serving.kserve.io/deploymentMode: Standard}
spec:
  nodes:
    root:
      routerType: Sequence
      steps: [{serviceUrl: "http://peer/echo"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: &relay
  name: relay
  labels: {app: isvc.relay, serving.kserve.io/inferencegraph: relay}
spec:
  selector:
    matchLabels: {app: isvc.relay}
  template:
    metadata: *relay
    spec:
      containers:
        - name: relay
          image: {{json .Router}}
          args: [--graph-json, '{"nodes":{"root":{"routerType":"Sequence","steps":[{"serviceUrl":"http://peer/echo"}]}}}']
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: relay
  labels: {app: isvc.relay, serving.kserve.io/inferencegraph: relay}
spec:
  selector: {app: isvc.relay}
  ports: [{name: relay, port: 80, targetPort: 8080}]
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: kserve-config-llm-template
  namespace: kserve
spec:
  template:
    containers:
      - {name: main, image: {{json .Server}}, ports: [{containerPort: 8000}]}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
  finalizers: [serving.kserve.io/llmisvc-finalizer]
spec:
  model: {uri: {{json .Model}}, name: iris}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat-kserve
  labels: &chat
    app.kubernetes.io/component: llminferenceservice-workload
    app.kubernetes.io/name: chat
    app.kubernetes.io/part-of: llminferenceservice
    kserve.io/component: workload
    llm-d.ai/role: both
spec:
  selector:
    matchLabels: *chat
  template:
    metadata:
      labels: *chat
    spec:
      initContainers:
        - name: storage-initializer
          image: {{json .Initializer}}
          args: [{{json .File}}, /mnt/models]
          volumeMounts: &models [{name: kserve-provision-location, mountPath: /mnt/models}]
      containers:
        - name: main
          image: {{json .Server}}
          args: [--model_name=iris, --model_dir=/mnt/models, --http_port=8000]
          readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
          volumeMounts: *models
      volumes: [{name: kserve-provision-location, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: chat-kserve-workload-svc
  labels: {app.kubernetes.io/component: llminferenceservice-workload, app.kubernetes.io/name: chat, app.kubernetes.io/part-of: llminferenceservice}
spec:
  selector: {app.kubernetes.io/name: chat, app.kubernetes.io/part-of: llminferenceservice, kserve.io/component: workload}
  ports: [{name: https, port: 8000}]
