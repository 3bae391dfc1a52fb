Deployment m-predictor:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/owner-hash: 1:07e3e7f686ecad48
      berth.serving.kserve.io/runtime-hash: 1:4c1f94d67c77038e
      berth.serving.kserve.io/template-ids: e0f711df110b04f7
      berth.serving.kserve.io/template-namespace: ns
      serving.kserve.io/autoscalerClass: keda
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      modelClass: mlserver_xgboost.XGBoostModel
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    selector:
      matchLabels:
        app: isvc.m-predictor
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        annotations:
          serving.kserve.io/autoscalerClass: keda
          serving.kserve.io/deploymentMode: Standard
          serving.kserve.io/enable-metric-aggregation: "false"
          serving.kserve.io/enable-prometheus-scraping: "false"
        labels:
          app: isvc.m-predictor
          berth.serving.kserve.io/template: e0f711df110b04f7
          component: predictor
          modelClass: mlserver_xgboost.XGBoostModel
          serving.kserve.io/inferenceservice: m
        namespace: ns
      spec:
        containers:
        - env:
          - name: MLSERVER_MODEL_NAME
            value: m
          - name: MLSERVER_MODEL_URI
            value: /mnt/models
          - name: INFERENCE_SERVICE_NAME
            value: m
          image: mlserver:1
          imagePullPolicy: IfNotPresent
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          name: kserve-container
          readinessProbe:
            failureThreshold: 3
            periodSeconds: 10
            successThreshold: 1
            tcpSocket:
              port: 8080
            timeoutSeconds: 1
          resources: {}
          volumeMounts:
          - mountPath: /data
            name: data
            readOnly: true
            subPath: data
          - mountPath: /mnt/models
            name: mnt-models
            readOnly: true
        initContainers:
        - args:
          - s3://b/base
          - /mnt/models/base
          - hf://owner/adapter
          - /mnt/models/adapter
          image: initializer:1
          name: storage-initializer
          resources:
            limits:
              cpu: "1"
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 100Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /mnt/models
            name: mnt-models
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: claim
        - emptyDir: {}
          name: mnt-models
  status: {}
Ingress:
  metadata:
    annotations:
      modelFormat: xgboost
      serving.kserve.io/autoscalerClass: keda
      serving.kserve.io/deploymentMode: Standard
    labels:
      serving.kserve.io/inferenceservice: m
    name: m
    namespace: ns
  spec:
    ingressClassName: istio
    rules:
    - host: m-ns.example.com
      http:
        paths:
        - backend:
            service:
              name: m-predictor
              port:
                number: 80
          path: /
          pathType: Prefix
    - host: m-predictor-ns.example.com
      http:
        paths:
        - backend:
            service:
              name: m-predictor
              port:
                number: 80
          path: /
          pathType: Prefix
  status:
    loadBalancer: {}
PodMonitor m-predictor:
  namespaceSelector: {}
  podMetricsEndpoints:
  - path: /metrics
    relabelings:
    - action: keep
      regex: kserve-container
      sourceLabels:
      - __meta_kubernetes_pod_container_name
    - action: replace
      regex: ([^:]+)
      replacement: ${1}:8080
      sourceLabels:
      - __meta_kubernetes_pod_ip
      targetLabel: __address__
    - action: replace
      regex: (.*:.*)
      replacement: '[${1}]:8080'
      sourceLabels:
      - __meta_kubernetes_pod_ip
      targetLabel: __address__
  podTargetLabels:
  - serving.kserve.io/inferenceservice
  - component
  selector:
    matchLabels:
      component: predictor
      serving.kserve.io/inferenceservice: m
ScaledObject m-predictor:
  metadata:
    annotations:
      serving.kserve.io/autoscalerClass: keda
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      modelClass: mlserver_xgboost.XGBoostModel
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    advanced:
      horizontalPodAutoscalerConfig:
        behavior:
          scaleDown:
            selectPolicy: Min
            stabilizationWindowSeconds: 300
          scaleUp:
            stabilizationWindowSeconds: 0
      scalingModifiers: {}
    maxReplicaCount: 4
    minReplicaCount: 0
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: m-predictor
    triggers:
    - metadata:
        value: "60"
      metricType: Utilization
      type: cpu
    - metadata:
        query: q
        queryTime: -1minutes
        serverAddress: http://g
        threshold: "0.5"
      type: graphite
    - metadata:
        metricQuery: sum(running{namespace="ns", deployment="m-predictor"})
        operationOverTime: avg
        scalerAddress: keda-otel-scaler.keda.svc:4318
        targetValue: "4"
      type: external
  status: {}
Service m-predictor:
  metadata:
    annotations:
      serving.kserve.io/autoscalerClass: keda
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      modelClass: mlserver_xgboost.XGBoostModel
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    ports:
    - name: m-predictor
      port: 80
      protocol: TCP
      targetPort: 8080
    selector:
      app: isvc.m-predictor
  status:
    loadBalancer: {}
