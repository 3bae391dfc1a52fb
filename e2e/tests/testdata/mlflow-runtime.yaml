apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: mlflow
  namespace: {{json .Namespace}}
spec:
  supportedModelFormats:
    - name: sklearn
      autoSelect: true
  containers:
    - name: kserve-container
      image: {{json .Image}}
      command: [mlflow, models, serve]
      args: [--model-uri=/mnt/models, --env-manager=local, --host=0.0.0.0, --port=8080]
      env:
        - name: MLFLOW_DISABLE_TELEMETRY
          value: "true"
      readinessProbe:
        timeoutSeconds: 10
        httpGet:
          path: /ping
          port: 8080
        periodSeconds: 1
      resources:
        requests: {cpu: 100m, memory: 256Mi}
