Deployment m-predictor:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/fixed-replicas: "true"
      berth.serving.kserve.io/owner-hash: 1:b5d6d0d60b8f9602
      berth.serving.kserve.io/runtime-hash: 1:fd9fc5b824866990
      berth.serving.kserve.io/template-ids: f43632282cf8bb18,4ec2a63e9bd044b2
      berth.serving.kserve.io/template-namespace: ns
      internal.serving.kserve.io/storage-initializer-sourceuri: oci://registry.example/m:1
      serving.kserve.io/autoscalerClass: none
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      isvc.generation: "1"
      serving.kserve.io/inferenceservice: m
    name: m-predictor
    namespace: ns
  spec:
    replicas: 1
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
          berth.serving.kserve.io/worker-template: 2225e12af3dbb7b6
          internal.serving.kserve.io/storage-initializer-sourceuri: oci://registry.example/m:1
          serving.kserve.io/autoscalerClass: none
          serving.kserve.io/deploymentMode: Standard
          serving.kserve.io/enable-metric-aggregation: "false"
          serving.kserve.io/enable-prometheus-scraping: "false"
        labels:
          app: isvc.m-predictor
          berth.serving.kserve.io/template: f43632282cf8bb18
          component: predictor
          isvc.generation: "1"
          serving.kserve.io/inferenceservice: m
        namespace: ns
      spec:
        containers:
        - env:
          - name: INFERENCE_SERVICE_NAME
            value: m
          - name: PIPELINE_PARALLEL_SIZE
            value: "2"
          - name: TENSOR_PARALLEL_SIZE
            value: "4"
          - name: RAY_NODE_COUNT
            value: "2"
          - name: REQUEST_GPU_COUNT
            value: "4"
          - name: MODEL_NAME
            value: m
          - name: MODEL_DIR
            value: /mnt/models
          - name: MODEL_INIT_MODE
            value: async
          image: ray:1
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
              amd.com/gpu: "4"
            requests:
              amd.com/gpu: "4"
          securityContext:
            runAsUser: 1010
          volumeMounts:
          - mountPath: /mnt
            name: kserve-provision-location
        - args:
          - sh
          - -c
          - ln -sfn "/proc/$$$$/root/models" "$1" || exit; trap 'exit 0' TERM; while
            :; do sleep 86400 & wait $!; done
          - modelcar
          - /mnt/models
          image: registry.example/m:1
          imagePullPolicy: IfNotPresent
          name: modelcar
          resources:
            limits:
              cpu: 10m
              memory: 15Mi
            requests:
              cpu: 10m
              memory: 15Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            runAsUser: 1010
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /mnt
            name: kserve-provision-location
        initContainers:
        - args:
          - sh
          - -c
          - '[ -n "$$(ls -A /models 2>/dev/null)" ] || { echo "image $1 has no files
            in /models" >&2; exit 1; }'
          - modelcar-init
          - registry.example/m:1
          image: registry.example/m:1
          imagePullPolicy: IfNotPresent
          name: modelcar-init
          resources:
            limits:
              cpu: 10m
              memory: 15Mi
            requests:
              cpu: 10m
              memory: 15Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            runAsUser: 1010
          terminationMessagePolicy: FallbackToLogsOnError
        shareProcessNamespace: true
        volumes:
        - emptyDir: {}
          name: kserve-provision-location
  status: {}
Deployment m-predictor-worker:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/fixed-replicas: "true"
      berth.serving.kserve.io/owner-hash: 1:b5d6d0d60b8f9602
      berth.serving.kserve.io/runtime-hash: 1:fd9fc5b824866990
      berth.serving.kserve.io/template-ids: f43632282cf8bb18,4ec2a63e9bd044b2
      berth.serving.kserve.io/template-namespace: ns
      internal.serving.kserve.io/storage-initializer-sourceuri: oci://registry.example/m:1
      serving.kserve.io/autoscalerClass: none
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor-worker
      component: predictor
      isvc.generation: "1"
      serving.kserve.io/inferenceservice: m
    name: m-predictor-worker
    namespace: ns
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: isvc.m-predictor-worker
    strategy:
      rollingUpdate:
        maxSurge: 100%
        maxUnavailable: 0%
      type: RollingUpdate
    template:
      metadata:
        annotations:
          internal.serving.kserve.io/storage-initializer-sourceuri: oci://registry.example/m:1
          serving.kserve.io/autoscalerClass: none
          serving.kserve.io/deploymentMode: Standard
          serving.kserve.io/enable-metric-aggregation: "false"
          serving.kserve.io/enable-prometheus-scraping: "false"
        labels:
          app: isvc.m-predictor-worker
          berth.serving.kserve.io/template: 4ec2a63e9bd044b2
          component: predictor
          isvc.generation: "1"
          serving.kserve.io/inferenceservice: m
        namespace: ns
      spec:
        containers:
        - env:
          - name: PIPELINE_PARALLEL_SIZE
            value: "2"
          - name: TENSOR_PARALLEL_SIZE
            value: "4"
          - name: RAY_NODE_COUNT
            value: "2"
          - name: REQUEST_GPU_COUNT
            value: "4"
          - name: ISVC_NAME
            value: m
          - name: MODEL_INIT_MODE
            value: async
          - name: HEAD_SVC
            value: m-head-1
          - name: WORKER_SVC
            value: m-workers-1
          image: ray:1
          imagePullPolicy: IfNotPresent
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          name: worker-container
          resources:
            limits:
              amd.com/gpu: "4"
            requests:
              amd.com/gpu: "4"
          securityContext:
            runAsUser: 1010
          volumeMounts:
          - mountPath: /mnt
            name: kserve-provision-location
        - args:
          - sh
          - -c
          - ln -sfn "/proc/$$$$/root/models" "$1" || exit; trap 'exit 0' TERM; while
            :; do sleep 86400 & wait $!; done
          - modelcar
          - /mnt/models
          image: registry.example/m:1
          imagePullPolicy: IfNotPresent
          name: modelcar
          resources:
            limits:
              cpu: 10m
              memory: 15Mi
            requests:
              cpu: 10m
              memory: 15Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            runAsUser: 1010
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /mnt
            name: kserve-provision-location
        initContainers:
        - args:
          - sh
          - -c
          - '[ -n "$$(ls -A /models 2>/dev/null)" ] || { echo "image $1 has no files
            in /models" >&2; exit 1; }'
          - modelcar-init
          - registry.example/m:1
          image: registry.example/m:1
          imagePullPolicy: IfNotPresent
          name: modelcar-init
          resources:
            limits:
              cpu: 10m
              memory: 15Mi
            requests:
              cpu: 10m
              memory: 15Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            runAsUser: 1010
          terminationMessagePolicy: FallbackToLogsOnError
        shareProcessNamespace: true
        volumes:
        - emptyDir: {}
          name: kserve-provision-location
  status: {}
Ingress:
  metadata:
    annotations:
      modelFormat: huggingface
      serving.kserve.io/autoscalerClass: none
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
Service m-head-1:
  metadata:
    annotations:
      internal.serving.kserve.io/storage-initializer-sourceuri: oci://registry.example/m:1
      serving.kserve.io/autoscalerClass: none
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      isvc.generation: "1"
      multinode/role: head
      serving.kserve.io/inferenceservice: m
    name: m-head-1
    namespace: ns
  spec:
    clusterIP: None
    publishNotReadyAddresses: true
    selector:
      app: isvc.m-predictor
      isvc.generation: "1"
  status:
    loadBalancer: {}
Service m-predictor:
  metadata:
    annotations:
      internal.serving.kserve.io/storage-initializer-sourceuri: oci://registry.example/m:1
      serving.kserve.io/autoscalerClass: none
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      isvc.generation: "1"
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
Service m-workers-1:
  metadata:
    annotations:
      internal.serving.kserve.io/storage-initializer-sourceuri: oci://registry.example/m:1
      serving.kserve.io/autoscalerClass: none
      serving.kserve.io/deploymentMode: Standard
    labels:
      app: isvc.m-predictor
      component: predictor
      isvc.generation: "1"
      multinode/role: worker
      serving.kserve.io/inferenceservice: m
    name: m-workers-1
    namespace: ns
  spec:
    clusterIP: None
    publishNotReadyAddresses: true
    selector:
      app: isvc.m-predictor-worker
      isvc.generation: "1"
  status:
    loadBalancer: {}
