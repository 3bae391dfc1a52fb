Deployment m-kserve:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 3:e10808d43975dc40
      berth.serving.kserve.io/owner-hash: 3:e486012a522eb942
      berth.serving.kserve.io/runtime-hash: 3:44136fa355b3678a
      berth.serving.kserve.io/template-ids: 59aceae90a992260
      berth.serving.kserve.io/template-namespace: ns
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
      inference.optimization/acceleratorName: H100
      kserve.io/component: workload
      llm-d.ai/role: both
    name: m-kserve
    namespace: ns
  spec:
    selector:
      matchLabels:
        app.kubernetes.io/component: llminferenceservice-workload
        app.kubernetes.io/part-of: llminferenceservice
        berth.serving.kserve.io/llminferenceservice: m
    strategy: {}
    template:
      metadata:
        labels:
          app.kubernetes.io/component: llminferenceservice-workload
          app.kubernetes.io/name: m
          app.kubernetes.io/part-of: llminferenceservice
          berth.serving.kserve.io/llminferenceservice: m
          berth.serving.kserve.io/template: 59aceae90a992260
          inference.optimization/acceleratorName: H100
          kserve.io/component: workload
          llm-d.ai/role: both
      spec:
        containers:
        - args:
          - --tensor-parallel-size
          - "2"
          - --lora-modules
          - sql=/mnt/lora/0
          - publishers/ns/models/sql=/mnt/lora/0
          - chat=/mnt/lora/1
          - publishers/ns/models/chat=/mnt/lora/1
          - --enable-lora
          command:
          - /bin/bash
          - -c
          - <the launcher, which has tests of its own>
          - --
          - --served-model-name
          - acme/tiny
          - publishers/ns/models/acme/tiny
          - --port
          - "8000"
          - --disable-uvicorn-access-log
          - --shutdown-timeout=40
          - ""
          - ""
          - ""
          - ""
          - ""
          - --end-of-preset
          env:
          - name: HOME
            value: /home
          - name: VLLM_LOGGING_LEVEL
            value: INFO
          - name: HF_HUB_CACHE
            value: /models
          image: ghcr.io/llm-d/llm-d-cuda:v0.8.0
          imagePullPolicy: IfNotPresent
          lifecycle:
            preStop:
              exec:
                command:
                - /bin/sleep
                - "15"
          livenessProbe:
            failureThreshold: 10
            httpGet:
              path: /health
              port: 8000
              scheme: HTTP
            periodSeconds: 10
            timeoutSeconds: 1
          name: main
          ports:
          - containerPort: 8000
            protocol: TCP
          readinessProbe:
            failureThreshold: 2
            httpGet:
              path: /health
              port: 8000
              scheme: HTTP
            periodSeconds: 1
            timeoutSeconds: 1
          resources: {}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: false
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          startupProbe:
            failureThreshold: 60
            httpGet:
              path: /health
              port: 8000
              scheme: HTTP
            periodSeconds: 10
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /home
            name: home
          - mountPath: /tmp
            name: tmp-dir
          - mountPath: /dev/shm
            name: dshm
          - mountPath: /models
            name: model-cache
          - mountPath: /var/run/kserve/tls
            name: tls-certs
            readOnly: true
          - mountPath: /mnt/models
            name: kserve-provision-location
            readOnly: true
          - mountPath: /mnt/lora/0
            name: mnt-lora-0
            readOnly: true
          - mountPath: /mnt/lora/1
            name: mnt-lora-1
            readOnly: true
            subPath: chat
        initContainers:
        - args:
          - s3://models/tiny
          - /mnt/models
          env:
          - name: HF_ENDPOINT
            value: https://hub.example.com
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
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /mnt/models
            name: kserve-provision-location
        - args:
          - hf://acme/sql
          - /mnt/lora/0
          env:
          - name: HF_ENDPOINT
            value: https://hub.example.com
          image: initializer:1
          name: lora-0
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
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /mnt/lora/0
            name: mnt-lora-0
        terminationGracePeriodSeconds: 60
        volumes:
        - emptyDir: {}
          name: home
        - emptyDir: {}
          name: tmp-dir
        - emptyDir:
            medium: Memory
            sizeLimit: 1Gi
          name: dshm
        - emptyDir: {}
          name: model-cache
        - name: tls-certs
          secret:
            secretName: m-kserve-self-signed-certs
        - emptyDir: {}
          name: kserve-provision-location
        - emptyDir: {}
          name: mnt-lora-0
        - name: mnt-lora-1
          persistentVolumeClaim:
            claimName: adapters
  status: {}
HTTPRoute:
  metadata:
    labels:
      app.kubernetes.io/component: llminferenceservice-router
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: m-kserve-route
    namespace: ns
  spec:
    parentRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: own
      namespace: ns
      sectionName: https
    rules:
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/completions
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /ns/m/v1/completions
      name: v1-completions-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/chat/completions
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /ns/m/v1/chat/completions
      name: v1-chat-completions-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/responses
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /ns/m/v1/responses
      name: v1-responses-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/messages
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /ns/m/v1/messages
      name: v1-messages-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      matches:
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: Exact
          value: /v1/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: Exact
          value: /v1/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: Exact
          value: /v1/chat/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: Exact
          value: /v1/chat/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: Exact
          value: /v1/responses
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: Exact
          value: /v1/responses/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: Exact
          value: /v1/messages
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: Exact
          value: /v1/messages/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: Exact
          value: /v1/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: Exact
          value: /v1/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: Exact
          value: /v1/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: Exact
          value: /v1/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: Exact
          value: /v1/chat/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: Exact
          value: /v1/chat/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: Exact
          value: /v1/chat/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: Exact
          value: /v1/chat/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: Exact
          value: /v1/responses
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: Exact
          value: /v1/responses
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: Exact
          value: /v1/responses/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: Exact
          value: /v1/responses/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: Exact
          value: /v1/messages
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: Exact
          value: /v1/messages
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: Exact
          value: /v1/messages/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: Exact
          value: /v1/messages/
      name: v1-model-routing
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/completions
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/ns/models/acme/tiny/v1/completions
      name: v1-completions-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/chat/completions
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/ns/models/acme/tiny/v1/chat/completions
      name: v1-chat-completions-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/responses
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/ns/models/acme/tiny/v1/responses
      name: v1-responses-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: ""
        kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/messages
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/ns/models/acme/tiny/v1/messages
      name: v1-messages-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /ns/m
      name: v1-catch-all-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/ns/models/acme/tiny
      name: v1-publisher-path-catch-all
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - kind: Service
        name: m-kserve-workload-svc
        port: 8000
        weight: 1
      matches:
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/acme/tiny
        path:
          type: PathPrefix
          value: /
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/chat
        path:
          type: PathPrefix
          value: /
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/sql
        path:
          type: PathPrefix
          value: /
      name: v1-catch-all-model-routing
      timeouts:
        backendRequest: 0s
        request: 0s
  status:
    parents: null
HorizontalPodAutoscaler m-kserve-hpa:
  metadata:
    annotations:
      llm-d.ai/managed: "true"
      llm-d.ai/model-id: acme/tiny
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
      inference.optimization/acceleratorName: H100
    name: m-kserve-hpa
    namespace: ns
  spec:
    maxReplicas: 4
    metrics:
    - external:
        metric:
          name: wva_desired_replicas
          selector:
            matchLabels:
              exported_namespace: ns
              variant_name: m-kserve-hpa
        target:
          averageValue: "1"
          type: AverageValue
      type: External
    minReplicas: 1
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: m-kserve
  status:
    currentMetrics: null
    desiredReplicas: 0
PodMonitor:
  namespaceSelector: {}
  podMetricsEndpoints:
  - path: /metrics
    relabelings:
    - action: keep
      regex: "8000"
      sourceLabels:
      - __meta_kubernetes_pod_container_port_number
    - sourceLabels:
      - __meta_kubernetes_pod_label_llm_d_ai_role
      targetLabel: llm_isvc_role
    - replacement: m
      targetLabel: llm_isvc_name
    scheme: http
  selector:
    matchLabels:
      app.kubernetes.io/part-of: llminferenceservice
      berth.serving.kserve.io/llminferenceservice: m
      kserve.io/component: workload
Service m-kserve-workload-svc:
  metadata:
    annotations:
      berth.serving.kserve.io/offer: '{"models":["acme/tiny","sql","chat"],"revisions":[{"selector":{"app.kubernetes.io/name":"m","app.kubernetes.io/part-of":"llminferenceservice","kserve.io/component":"workload"},"port":8000,"percent":100}]}'
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
      berth.serving.kserve.io/language-model: "true"
      inference.optimization/acceleratorName: H100
    name: m-kserve-workload-svc
    namespace: ns
  spec:
    ports:
    - appProtocol: http
      name: http
      port: 8000
      protocol: TCP
      targetPort: 8000
    - appProtocol: http
      name: http-plain
      port: 80
      protocol: TCP
      targetPort: 8000
    selector:
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
      kserve.io/component: workload
  status:
    loadBalancer: {}
