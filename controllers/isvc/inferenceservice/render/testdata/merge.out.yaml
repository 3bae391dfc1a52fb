Deployment m-predictor:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/fixed-replicas: "true"
      berth.serving.kserve.io/owner-hash: 1:99f9d85772041347
      berth.serving.kserve.io/runtime-hash: 1:7ee85e3b8895baa0
      berth.serving.kserve.io/template-ids: a9c54add71219763
      berth.serving.kserve.io/template-namespace: ns
      internal.serving.kserve.io/storage-initializer-sourceuri: https://example.com/$(HOME)/m.zip
      note: <a> & {{.Namespace}}
      prometheus.kserve.io/port: "8082"
      serving.kserve.io/deploymentMode: Standard
      serving.kserve.io/enable-prometheus-scraping: "true"
      serving.kserve.io/gke-accelerator: t4
    labels:
      app: isvc.m-predictor
      component: predictor
      from: service
      only: runtime
      serviceEnvelope: kservev2
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    replicas: 2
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
          internal.serving.kserve.io/storage-initializer-sourceuri: https://example.com/$(HOME)/m.zip
          note: <a> & {{.Namespace}}
          prometheus.io/path: /metrics
          prometheus.io/port: "8082"
          prometheus.kserve.io/port: "8082"
          serving.kserve.io/deploymentMode: Standard
          serving.kserve.io/enable-metric-aggregation: "false"
          serving.kserve.io/enable-prometheus-scraping: "true"
          serving.kserve.io/gke-accelerator: t4
        labels:
          app: isvc.m-predictor
          berth.serving.kserve.io/template: a9c54add71219763
          component: predictor
          from: service
          only: runtime
          serviceEnvelope: kservev2
          serving.kserve.io/inferenceservice: m
        namespace: ns
      spec:
        containers:
        - args:
          - --name=m
          - --note=<a> & {{.Namespace}}
          - --chat-template={{ messages[0] }}
          - --in=ns
          env:
          - name: PROTOCOL_VERSION
            value: v2
          - name: ENVELOPE
            value: kservev2
          - name: INFERENCE_SERVICE_NAME
            value: m
          image: registry.example:5000/torch:1-gpu
          imagePullPolicy: IfNotPresent
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          livenessProbe:
            httpGet:
              path: /live
              port: 8080
          name: kserve-container
          readinessProbe:
            failureThreshold: 3
            periodSeconds: 10
            successThreshold: 1
            tcpSocket:
              port: 8080
            timeoutSeconds: 1
          resources:
            limits:
              cpu: "2"
              nvidia.com/gpu: "1"
            requests:
              cpu: "2"
          volumeMounts:
          - mountPath: /mnt/models
            name: kserve-provision-location
            readOnly: true
        - env:
          - name: INFERENCE_SERVICE_NAME
            value: m
          image: pre:1
          imagePullPolicy: IfNotPresent
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          name: transformer-container
          ports:
          - containerPort: 8000
          readinessProbe:
            failureThreshold: 3
            periodSeconds: 10
            successThreshold: 1
            tcpSocket:
              port: 8000
            timeoutSeconds: 1
          resources: {}
          volumeMounts:
          - mountPath: /mnt/models
            name: kserve-provision-location
            readOnly: true
        - env:
          - name: INFERENCE_SERVICE_NAME
            value: m
          image: shipper:1
          imagePullPolicy: IfNotPresent
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          name: log-shipper
          resources: {}
        initContainers:
        - args:
          - https://example.com/$$(HOME)/m.zip?signature=hush
          - /mnt/models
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
            name: kserve-provision-location
        nodeSelector:
          cloud.google.com/gke-accelerator: t4
          pool: models
        volumes:
        - emptyDir: {}
          name: kserve-provision-location
  status: {}
HorizontalPodAutoscaler m-predictor:
  metadata:
    annotations:
      internal.serving.kserve.io/storage-initializer-sourceuri: https://example.com/$(HOME)/m.zip
      note: <a> & {{.Namespace}}
      prometheus.kserve.io/port: "8082"
      serving.kserve.io/deploymentMode: Standard
      serving.kserve.io/enable-prometheus-scraping: "true"
      serving.kserve.io/gke-accelerator: t4
    labels:
      app: isvc.m-predictor
      component: predictor
      from: service
      only: runtime
      serviceEnvelope: kservev2
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    maxReplicas: 2
    metrics:
    - resource:
        name: memory
        target:
          averageUtilization: 80
          type: Utilization
      type: Resource
    minReplicas: 2
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: m-predictor
  status:
    currentMetrics: null
    desiredReplicas: 0
Ingress:
  metadata:
    annotations:
      modelFormat: pytorch
      note: <a> & {{.Namespace}}
      serving.kserve.io/deploymentMode: Standard
      serving.kserve.io/enable-prometheus-scraping: "true"
      serving.kserve.io/gke-accelerator: t4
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
Service m-predictor:
  metadata:
    annotations:
      internal.serving.kserve.io/storage-initializer-sourceuri: https://example.com/$(HOME)/m.zip
      note: <a> & {{.Namespace}}
      prometheus.kserve.io/port: "8082"
      serving.kserve.io/deploymentMode: Standard
      serving.kserve.io/enable-prometheus-scraping: "true"
      serving.kserve.io/gke-accelerator: t4
    labels:
      app: isvc.m-predictor
      component: predictor
      from: service
      only: runtime
      serviceEnvelope: kservev2
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    ports:
    - port: 80
      protocol: TCP
      targetPort: 8000
    selector:
      app: isvc.m-predictor
  status:
    loadBalancer: {}
