apiVersion: v1
kind: Secret
metadata:
  name: s3-credentials
  namespace: {{json .Namespace}}
  annotations:
    serving.kserve.io/s3-endpoint: {{json .Endpoint}}
    serving.kserve.io/s3-usehttps: "0"
    serving.kserve.io/s3-region: us-east-1
stringData:
  AWS_ACCESS_KEY_ID: {{json .AccessKey}}
  AWS_SECRET_ACCESS_KEY: {{json .SecretKey}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{json .Account}}
  namespace: {{json .Namespace}}
secrets:
  - name: s3-credentials
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: example-server
  namespace: {{json .Namespace}}
spec:
  supportedModelFormats:
    - name: softmax
      autoSelect: true
  protocolVersions: [v1, v2]
  containers:
    - name: kserve-container
      image: {{json .Image}}
      args:
        - --model_name={{"{{.Name}}"}}
        - --model_dir=/mnt/models
        - --http_port=8080
      readinessProbe:
        timeoutSeconds: 10
        httpGet:
          path: /v2/health/ready
          port: 8080
        periodSeconds: 1
      resources:
        requests: {cpu: 20m, memory: 32Mi}
        limits: {memory: 128Mi}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
        readOnlyRootFilesystem: true
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
