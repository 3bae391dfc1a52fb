Deployment m-explainer:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/owner-hash: 1:0aaad7def9dc2c46
      berth.serving.kserve.io/runtime-hash: 1:44136fa355b3678a
      berth.serving.kserve.io/template-ids: 9db874597368cfaa
      berth.serving.kserve.io/template-namespace: ns
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-explainer
      component: explainer
      serving.kserve.io/inferenceservice: m
    name: m-explainer
    namespace: ns
  spec:
    selector:
      matchLabels:
        app: isvc.m-explainer
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        annotations:
          serving.kserve.io/deploymentMode: Standard
          serving.kserve.io/enable-metric-aggregation: "false"
          serving.kserve.io/enable-prometheus-scraping: "false"
        labels:
          app: isvc.m-explainer
          berth.serving.kserve.io/template: 9db874597368cfaa
          component: explainer
          serving.kserve.io/inferenceservice: m
        namespace: ns
      spec:
        containers:
        - args:
          - --model_name
          - m
          - --http_port
          - "8080"
          - --predictor_host
          - m-predictor.ns
          - --adversary_type
          - SquareAttack
          - --nb_classes
          - "10"
          - --verbose
          image: kserve/art-explainer:v0.20.0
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
          resources:
            limits:
              cpu: "1"
              memory: 2Gi
            requests:
              cpu: "1"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
  status: {}
Deployment m-predictor:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/owner-hash: 1:45fef9c96f1c660f
      berth.serving.kserve.io/runtime-hash: 1:44136fa355b3678a
      berth.serving.kserve.io/template-ids: 5c6054392c11fbc9
      berth.serving.kserve.io/template-namespace: ns
      internal.serving.kserve.io/storage-initializer-sourceuri: pvc://claim/m
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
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
          internal.serving.kserve.io/storage-initializer-sourceuri: pvc://claim/m
          serving.kserve.io/deploymentMode: Standard
          serving.kserve.io/enable-metric-aggregation: "false"
          serving.kserve.io/enable-prometheus-scraping: "false"
        labels:
          app: isvc.m-predictor
          berth.serving.kserve.io/template: 5c6054392c11fbc9
          component: predictor
          serving.kserve.io/inferenceservice: m
        namespace: ns
      spec:
        containers:
        - env:
          - name: STORAGE_URI
            value: /mnt/models
          - name: INFERENCE_SERVICE_NAME
            value: m
          image: own:1
          imagePullPolicy: IfNotPresent
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          name: kserve-container
          ports:
          - containerPort: 9000
            name: grpc
          - containerPort: 8081
          readinessProbe:
            failureThreshold: 3
            periodSeconds: 10
            successThreshold: 1
            tcpSocket:
              port: 9000
            timeoutSeconds: 1
          resources:
            limits:
              cpu: "1"
              memory: 2Gi
            requests:
              cpu: "1"
              memory: 2Gi
          volumeMounts:
          - mountPath: /mnt/models
            name: kserve-pvc-source
            readOnly: true
            subPath: m
        volumes:
        - name: kserve-pvc-source
          persistentVolumeClaim:
            claimName: claim
  status: {}
Deployment m-transformer:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/owner-hash: 1:4192f22ca37b0a4b
      berth.serving.kserve.io/runtime-hash: 1:44136fa355b3678a
      berth.serving.kserve.io/template-ids: 7d8c565c8f9adbac
      berth.serving.kserve.io/template-namespace: ns
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-transformer
      component: transformer
      serving.kserve.io/inferenceservice: m
    name: m-transformer
    namespace: ns
  spec:
    selector:
      matchLabels:
        app: isvc.m-transformer
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        annotations:
          serving.kserve.io/deploymentMode: Standard
          serving.kserve.io/enable-metric-aggregation: "false"
          serving.kserve.io/enable-prometheus-scraping: "false"
        labels:
          app: isvc.m-transformer
          berth.serving.kserve.io/template: 7d8c565c8f9adbac
          component: transformer
          serving.kserve.io/inferenceservice: m
        namespace: ns
      spec:
        containers:
        - args:
          - --http_port=8080
          - --model_name
          - m
          - --predictor_host
          - m-predictor.ns
          - --workers
          - "4"
          env:
          - name: INFERENCE_SERVICE_NAME
            value: m
          image: pre:1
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
          resources:
            limits:
              cpu: "1"
              memory: 2Gi
            requests:
              cpu: "1"
              memory: 2Gi
  status: {}
HTTPRoute m:
  hostnames:
  - m-ns.example.com
  - m-ns.other.example
  parentRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: kserve-ingress-gateway
    namespace: kserve
  rules:
  - backendRefs:
    - name: m-explainer
      namespace: ns
      port: 80
    filters:
    - requestHeaderModifier:
        set:
        - name: KServe-Isvc-Name
          value: m
        - name: KServe-Isvc-Namespace
          value: ns
      type: RequestHeaderModifier
    matches:
    - path:
        type: RegularExpression
        value: ^/v1/models/[\w-]+:explain$
    timeouts:
      request: 60s
  - backendRefs:
    - name: m-transformer
      namespace: ns
      port: 80
    filters:
    - requestHeaderModifier:
        set:
        - name: KServe-Isvc-Name
          value: m
        - name: KServe-Isvc-Namespace
          value: ns
      type: RequestHeaderModifier
    matches:
    - path:
        type: RegularExpression
        value: ^/.*$
    timeouts:
      request: 60s
HTTPRoute m-explainer:
  hostnames:
  - m-explainer-ns.example.com
  parentRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: kserve-ingress-gateway
    namespace: kserve
  rules:
  - backendRefs:
    - name: m-explainer
      namespace: ns
      port: 80
    filters:
    - requestHeaderModifier:
        set:
        - name: KServe-Isvc-Name
          value: m
        - name: KServe-Isvc-Namespace
          value: ns
      type: RequestHeaderModifier
    matches:
    - path:
        type: RegularExpression
        value: ^/.*$
    timeouts:
      request: 60s
HTTPRoute m-path:
  hostnames:
  - example.com
  - other.example
  parentRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: kserve-ingress-gateway
    namespace: kserve
  rules:
  - backendRefs:
    - name: m-explainer
      namespace: ns
      port: 80
    filters:
    - requestHeaderModifier:
        set:
        - name: KServe-Isvc-Name
          value: m
        - name: KServe-Isvc-Namespace
          value: ns
      type: RequestHeaderModifier
    - type: URLRewrite
      urlRewrite:
        path:
          replaceFullPath: /v1/models/m:explain
          type: ReplaceFullPath
    matches:
    - path:
        type: Exact
        value: /serving/m/v1/models/m:explain
    timeouts:
      request: 60s
  - backendRefs:
    - name: m-transformer
      namespace: ns
      port: 80
    filters:
    - requestHeaderModifier:
        set:
        - name: KServe-Isvc-Name
          value: m
        - name: KServe-Isvc-Namespace
          value: ns
      type: RequestHeaderModifier
    - type: URLRewrite
      urlRewrite:
        path:
          replacePrefixMatch: /
          type: ReplacePrefixMatch
    matches:
    - path:
        type: PathPrefix
        value: /serving/m
    timeouts:
      request: 60s
HTTPRoute m-predictor:
  hostnames:
  - m-predictor-ns.example.com
  parentRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: kserve-ingress-gateway
    namespace: kserve
  rules:
  - backendRefs:
    - name: m-predictor
      namespace: ns
      port: 80
    filters:
    - requestHeaderModifier:
        set:
        - name: KServe-Isvc-Name
          value: m
        - name: KServe-Isvc-Namespace
          value: ns
      type: RequestHeaderModifier
    matches:
    - headers:
      - name: content-type
        type: RegularExpression
        value: ^application/grpc.*
      path:
        type: RegularExpression
        value: ^/inference\.GRPCInferenceService/.*$
    timeouts:
      request: 27h2800s
  - backendRefs:
    - name: m-predictor
      namespace: ns
      port: 8081
    filters:
    - requestHeaderModifier:
        set:
        - name: KServe-Isvc-Name
          value: m
        - name: KServe-Isvc-Namespace
          value: ns
      type: RequestHeaderModifier
    matches:
    - path:
        type: RegularExpression
        value: ^/.*$
    timeouts:
      request: 27h2800s
HTTPRoute m-transformer:
  hostnames:
  - m-transformer-ns.example.com
  parentRefs:
  - group: gateway.networking.k8s.io
    kind: Gateway
    name: kserve-ingress-gateway
    namespace: kserve
  rules:
  - backendRefs:
    - name: m-transformer
      namespace: ns
      port: 80
    filters:
    - requestHeaderModifier:
        set:
        - name: KServe-Isvc-Name
          value: m
        - name: KServe-Isvc-Namespace
          value: ns
      type: RequestHeaderModifier
    matches:
    - path:
        type: RegularExpression
        value: ^/.*$
    timeouts:
      request: 60s
HorizontalPodAutoscaler m-explainer:
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-explainer
      component: explainer
      serving.kserve.io/inferenceservice: m
    name: m-explainer
    namespace: ns
  spec:
    maxReplicas: 1
    metrics:
    - resource:
        name: cpu
        target:
          averageUtilization: 80
          type: Utilization
      type: Resource
    minReplicas: 1
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: m-explainer
  status:
    currentMetrics: null
    desiredReplicas: 0
HorizontalPodAutoscaler m-predictor:
  metadata:
    annotations:
      internal.serving.kserve.io/storage-initializer-sourceuri: pvc://claim/m
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    maxReplicas: 1
    metrics:
    - resource:
        name: cpu
        target:
          averageUtilization: 80
          type: Utilization
      type: Resource
    minReplicas: 1
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: m-predictor
  status:
    currentMetrics: null
    desiredReplicas: 0
HorizontalPodAutoscaler m-transformer:
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-transformer
      component: transformer
      serving.kserve.io/inferenceservice: m
    name: m-transformer
    namespace: ns
  spec:
    maxReplicas: 1
    metrics:
    - resource:
        name: cpu
        target:
          averageUtilization: 80
          type: Utilization
      type: Resource
    minReplicas: 1
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: m-transformer
  status:
    currentMetrics: null
    desiredReplicas: 0
Service m-explainer:
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-explainer
      component: explainer
      serving.kserve.io/inferenceservice: m
    name: m-explainer
    namespace: ns
  spec:
    ports:
    - name: m-explainer
      port: 80
      protocol: TCP
      targetPort: 8080
    selector:
      app: isvc.m-explainer
  status:
    loadBalancer: {}
Service m-predictor:
  metadata:
    annotations:
      internal.serving.kserve.io/storage-initializer-sourceuri: pvc://claim/m
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    ports:
    - appProtocol: kubernetes.io/h2c
      name: grpc
      port: 80
      protocol: TCP
      targetPort: 9000
    - name: tcp-8081
      port: 8081
      protocol: TCP
      targetPort: 8081
    selector:
      app: isvc.m-predictor
  status:
    loadBalancer: {}
Service m-transformer:
  metadata:
    annotations:
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-transformer
      component: transformer
      serving.kserve.io/inferenceservice: m
    name: m-transformer
    namespace: ns
  spec:
    ports:
    - name: m-transformer
      port: 80
      protocol: TCP
      targetPort: 8080
    selector:
      app: isvc.m-transformer
  status:
    loadBalancer: {}
