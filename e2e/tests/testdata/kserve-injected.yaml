# KServe's template only names the model. A pod webhook adds the container that downloads it.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
  annotations: {serving.kserve.io/deploymentMode: Standard}
  finalizers: [inferenceservice.finalizers]
spec:
  predictor:
    serviceAccountName: models
    model:
      modelFormat: {name: softmax}
      storageUri: {{json .Model}}
---
apiVersion: apps/v1
kind: Deployment
metadata: &iris
  name: iris-predictor
  labels: {app: isvc.iris-predictor, component: predictor, serving.kserve.io/inferenceservice: iris}
  annotations:
    internal.serving.kserve.io/storage-initializer-sourceuri: {{json .Model}}
    serving.kserve.io/deploymentMode: Standard
spec:
  selector:
    matchLabels: {app: isvc.iris-predictor}
  template:
    metadata: *iris
    spec:
      serviceAccountName: models
      containers:
        - name: kserve-container
          image: {{json .Server}}
          args: [--model_name=iris, --model_dir=/mnt/models, --http_port=8080]
          env: [{name: STALE, value: "1"}]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: iris-predictor
  labels: {app: isvc.iris-predictor, component: predictor, serving.kserve.io/inferenceservice: iris}
spec:
  selector: {app: isvc.iris-predictor}
  ports: [{name: iris-predictor, port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: iris
spec:
  ingressClassName: istio
  rules:
    - host: iris.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: iris-predictor, port: {number: 80}}}}
