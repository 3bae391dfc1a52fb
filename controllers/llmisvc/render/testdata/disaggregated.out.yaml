Deployment m-kserve:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 3:e10808d43975dc40
      berth.serving.kserve.io/fixed-replicas: "true"
      berth.serving.kserve.io/owner-hash: 3:42c942c226c7c0ac
      berth.serving.kserve.io/runtime-hash: 3:44136fa355b3678a
      berth.serving.kserve.io/template-ids: a7796e56cb5b50e2
      berth.serving.kserve.io/template-namespace: ns
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
      kserve.io/component: workload
      llm-d.ai/role: decode
    name: m-kserve
    namespace: ns
  spec:
    replicas: 2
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
          berth.serving.kserve.io/template: a7796e56cb5b50e2
          kserve.io/component: workload
          llm-d.ai/role: decode
      spec:
        containers:
        - command:
          - /bin/bash
          - -c
          - <the launcher, which has tests of its own>
          - --
          - --served-model-name
          - m
          - publishers/ns/models/m
          - --port
          - "8001"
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
          - name: VLLM_NIXL_SIDE_CHANNEL_HOST
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: status.podIP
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
              port: 8001
              scheme: HTTP
            periodSeconds: 10
            timeoutSeconds: 1
          name: main
          ports:
          - containerPort: 8001
            protocol: TCP
          readinessProbe:
            failureThreshold: 2
            httpGet:
              path: /health
              port: 8001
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
              port: 8001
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
        initContainers:
        - command:
          - /app/pd-sidecar
          - --port=8000
          - --vllm-port=8001
          - --kv-connector=nixlv2
          - --enable-ssrf-protection=true
          - --pool-group=inference.networking.x-k8s.io
          - --inference-pool=ns/m-inference-pool
          - --secure-proxy=false
          - ""
          - --cert-path=/var/run/kserve/tls
          env:
          - name: INFERENCE_POOL_NAMESPACE
            valueFrom:
              fieldRef:
                fieldPath: metadata.namespace
          - name: SSL_CERT_DIR
            value: /var/run/kserve/tls:/var/run/secrets/kubernetes.io/serviceaccount:/etc/pki/tls/certs
          - name: INFERENCE_POOL_NAME
            value: m-inference-pool
          image: ghcr.io/llm-d/llm-d-router-disagg-sidecar:v0.10.0
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 3
            httpGet:
              path: /health
              port: 8000
              scheme: HTTP
            initialDelaySeconds: 10
            periodSeconds: 10
            timeoutSeconds: 10
          name: llm-d-routing-sidecar
          ports:
          - containerPort: 8000
            protocol: TCP
          readinessProbe:
            failureThreshold: 10
            httpGet:
              path: /health
              port: 8000
              scheme: HTTP
            initialDelaySeconds: 10
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {}
          restartPolicy: Always
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /var/run/kserve/tls
            name: tls-certs
            readOnly: true
        - args:
          - hf://acme/tiny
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
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /mnt/models
            name: kserve-provision-location
        serviceAccountName: m-kserve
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
  status: {}
Deployment m-kserve-router-scheduler:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 3:e10808d43975dc40
      berth.serving.kserve.io/fixed-replicas: "true"
      berth.serving.kserve.io/owner-hash: 3:2cdc59a8f5624f41
      berth.serving.kserve.io/runtime-hash: 3:44136fa355b3678a
      berth.serving.kserve.io/template-ids: f8ee4625c6e8e07b
      berth.serving.kserve.io/template-namespace: ns
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: m-kserve-router-scheduler
    namespace: ns
  spec:
    replicas: 2
    selector:
      matchLabels:
        app.kubernetes.io/component: llminferenceservice-router-scheduler
        app.kubernetes.io/part-of: llminferenceservice
        berth.serving.kserve.io/llminferenceservice: m
    strategy:
      type: Recreate
    template:
      metadata:
        annotations:
          app.kubernetes.io/version: 0.9.0
        labels:
          app.kubernetes.io/component: llminferenceservice-router-scheduler
          app.kubernetes.io/name: m
          app.kubernetes.io/part-of: llminferenceservice
          berth.serving.kserve.io/llminferenceservice: m
          berth.serving.kserve.io/template: f8ee4625c6e8e07b
      spec:
        containers:
        - args:
          - --ha-enable-leader-election
          - --config-text
          - |
            apiVersion: inference.networking.x-k8s.io/v1alpha1
            kind: EndpointPickerConfig
            plugins:
            - type: disagg-headers-handler
            - type: prefill-filter
            - type: decode-filter
            - type: queue-scorer
            - type: kv-cache-utilization-scorer
            - type: active-request-scorer
            - type: prefix-cache-scorer
            - type: max-score-picker
            - type: always-disagg-pd-decider
            - parameters:
                deciders:
                  prefill: always-disagg-pd-decider
              type: disagg-profile-handler
            schedulingProfiles:
            - name: prefill
              plugins:
              - pluginRef: prefill-filter
              - pluginRef: prefix-cache-scorer
                weight: 3
              - pluginRef: queue-scorer
                weight: 2
              - pluginRef: kv-cache-utilization-scorer
                weight: 2
              - pluginRef: max-score-picker
            - name: decode
              plugins:
              - pluginRef: decode-filter
              - pluginRef: active-request-scorer
                weight: 2
              - pluginRef: prefix-cache-scorer
                weight: 3
              - pluginRef: max-score-picker
          command:
          - /app/epp
          - --pool-name=m-inference-pool
          - --pool-namespace=ns
          - --zap-encoder=json
          - --grpc-port=9002
          - --grpc-health-port=9003
          - --cert-path=
          - --enable-cert-reload=false
          - --model-server-metrics-scheme=http
          env:
          - name: SSL_CERT_DIR
            value: /var/run/kserve/tls:/var/run/secrets/kubernetes.io/serviceaccount:/etc/pki/tls/certs
          image: ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.9.0
          imagePullPolicy: IfNotPresent
          lifecycle:
            preStop:
              exec:
                command:
                - /bin/sleep
                - "15"
          livenessProbe:
            failureThreshold: 3
            grpc:
              port: 9003
              service: liveness
            initialDelaySeconds: 5
            periodSeconds: 10
            timeoutSeconds: 1
          name: main
          ports:
          - containerPort: 9002
            name: grpc
            protocol: TCP
          - containerPort: 9003
            name: grpc-health
            protocol: TCP
          - containerPort: 9090
            name: metrics
            protocol: TCP
          - containerPort: 5557
            name: zmq
            protocol: TCP
          readinessProbe:
            failureThreshold: 3
            grpc:
              port: 9003
              service: readiness
            initialDelaySeconds: 30
            periodSeconds: 10
            timeoutSeconds: 1
          resources:
            limits:
              cpu: "6"
              memory: 16Gi
            requests:
              cpu: "1"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /var/run/kserve/tls
            name: tls-certs
            readOnly: true
        serviceAccountName: m-epp-sa
        terminationGracePeriodSeconds: 60
        volumes:
        - name: tls-certs
          secret:
            secretName: m-kserve-self-signed-certs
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
      name: kserve-ingress-gateway
      namespace: kserve
    rules:
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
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
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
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
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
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
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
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
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
        port: 8000
        weight: 1
      matches:
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/m
        path:
          type: Exact
          value: /v1/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/m
        path:
          type: Exact
          value: /v1/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/m
        path:
          type: Exact
          value: /v1/chat/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/m
        path:
          type: Exact
          value: /v1/chat/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/m
        path:
          type: Exact
          value: /v1/responses
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/m
        path:
          type: Exact
          value: /v1/responses/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/m
        path:
          type: Exact
          value: /v1/messages
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/ns/models/m
        path:
          type: Exact
          value: /v1/messages/
      name: v1-model-routing
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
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
          value: /publishers/ns/models/m/v1/completions
      name: v1-completions-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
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
          value: /publishers/ns/models/m/v1/chat/completions
      name: v1-chat-completions-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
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
          value: /publishers/ns/models/m/v1/responses
      name: v1-responses-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: m-inference-pool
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
          value: /publishers/ns/models/m/v1/messages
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
          value: /publishers/ns/models/m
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
          value: publishers/ns/models/m
        path:
          type: PathPrefix
          value: /
      name: v1-catch-all-model-routing
      timeouts:
        backendRequest: 0s
        request: 0s
  status:
    parents: null
LeaderWorkerSet m-kserve-mn-prefill:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 3:e10808d43975dc40
      berth.serving.kserve.io/owner-hash: 3:a12f51819f2f8a75
      berth.serving.kserve.io/runtime-hash: 3:44136fa355b3678a
      berth.serving.kserve.io/template-ids: f132a79b0ad30859,0efd71c07ad219dd
      berth.serving.kserve.io/template-namespace: ns
    labels:
      app.kubernetes.io/component: llminferenceservice-workload-worker-prefill
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: m-kserve-mn-prefill
    namespace: ns
  spec:
    leaderWorkerTemplate:
      leaderTemplate:
        metadata:
          labels:
            app.kubernetes.io/component: llminferenceservice-workload-leader-prefill
            app.kubernetes.io/name: m
            app.kubernetes.io/part-of: llminferenceservice
            berth.serving.kserve.io/llminferenceservice: m
            berth.serving.kserve.io/template: f132a79b0ad30859
            kserve.io/component: workload
            llm-d.ai/role: prefill
        spec:
          containers:
          - command:
            - /bin/bash
            - -c
            - <the launcher, which has tests of its own>
            - --
            - --served-model-name
            - m
            - publishers/ns/models/m
            - --port
            - "8000"
            - ""
            - ""
            - ""
            - --data-parallel-size
            - "4"
            - --data-parallel-size-local
            - "2"
            - --data-parallel-rpc-port
            - "5555"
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
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: status.podIP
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
          initContainers:
          - args:
            - hf://acme/tiny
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
              runAsNonRoot: true
              seccompProfile:
                type: RuntimeDefault
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /mnt/models
              name: kserve-provision-location
          serviceAccountName: m-kserve-mn-prefill
          terminationGracePeriodSeconds: 60
          volumes:
          - emptyDir: {}
            name: home
          - emptyDir: {}
            name: tmp-dir
          - emptyDir:
              medium: Memory
              sizeLimit: 8Gi
            name: dshm
          - emptyDir: {}
            name: model-cache
          - name: tls-certs
            secret:
              secretName: m-kserve-self-signed-certs
          - emptyDir: {}
            name: kserve-provision-location
      restartPolicy: RecreateGroupOnPodRestart
      size: 2
      subGroupPolicy:
        subGroupSize: 2
      workerTemplate:
        metadata:
          labels:
            app.kubernetes.io/component: llminferenceservice-workload-worker-prefill
            app.kubernetes.io/name: m
            app.kubernetes.io/part-of: llminferenceservice
            berth.serving.kserve.io/llminferenceservice: m
            berth.serving.kserve.io/template: 0efd71c07ad219dd
        spec:
          containers:
          - command:
            - /bin/bash
            - -c
            - <the launcher, which has tests of its own>
            - --
            - --served-model-name
            - m
            - publishers/ns/models/m
            - --port
            - "8000"
            - ""
            - ""
            - ""
            - --data-parallel-size
            - "4"
            - --data-parallel-size-local
            - "2"
            - --data-parallel-rpc-port
            - "5555"
            - --headless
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
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: status.podIP
            image: ghcr.io/llm-d/llm-d-cuda:v0.8.0
            imagePullPolicy: IfNotPresent
            lifecycle:
              preStop:
                exec:
                  command:
                  - /bin/sleep
                  - "15"
            name: main
            ports:
            - containerPort: 8000
              protocol: TCP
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
          initContainers:
          - args:
            - hf://acme/tiny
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
              runAsNonRoot: true
              seccompProfile:
                type: RuntimeDefault
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /mnt/models
              name: kserve-provision-location
          serviceAccountName: m-kserve-mn-prefill
          terminationGracePeriodSeconds: 60
          volumes:
          - emptyDir: {}
            name: home
          - emptyDir: {}
            name: tmp-dir
          - emptyDir:
              medium: Memory
              sizeLimit: 8Gi
            name: dshm
          - emptyDir: {}
            name: model-cache
          - name: tls-certs
            secret:
              secretName: m-kserve-self-signed-certs
          - emptyDir: {}
            name: kserve-provision-location
    rolloutStrategy:
      type: RollingUpdate
    startupPolicy: LeaderCreated
  status: {}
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
Role m-epp-role:
  metadata:
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: m-epp-role
    namespace: ns
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - inference.networking.k8s.io
    - inference.networking.x-k8s.io
    resources:
    - inferencepools
    - inferenceobjectives
    - inferencemodels
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - inference.networking.x-k8s.io
    resources:
    - inferencemodelrewrites
    - inferencepoolimports
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - llm-d.ai
    resources:
    - inferenceobjectives
    - inferencemodelrewrites
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - epp-ns-m-inference-pool.gateway-api-inference-extension.sigs.k8s.io
    - epp-ns-m-inference-pool.llm-d.ai
    resources:
    - leases
    verbs:
    - get
    - update
Role m-kserve-role:
  metadata:
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: m-kserve-role
    namespace: ns
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - inference.networking.x-k8s.io
    - inference.networking.k8s.io
    resources:
    - inferencepools
    verbs:
    - get
    - list
    - watch
RoleBinding m-epp-rb:
  metadata:
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: m-epp-rb
    namespace: ns
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: m-epp-role
  subjects:
  - kind: ServiceAccount
    name: m-epp-sa
    namespace: ns
RoleBinding m-kserve-rb:
  metadata:
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: m-kserve-rb
    namespace: ns
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: m-kserve-role
  subjects:
  - kind: ServiceAccount
    name: m-kserve
    namespace: ns
Service m-epp-service:
  metadata:
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: m-epp-service
    namespace: ns
  spec:
    ports:
    - name: grpc
      port: 9002
      protocol: TCP
      targetPort: grpc
    - name: grpc-health
      port: 9003
      protocol: TCP
      targetPort: grpc-health
    - name: metrics
      port: 9090
      protocol: TCP
      targetPort: metrics
    - name: zmq
      port: 5557
      protocol: TCP
      targetPort: zmq
    selector:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
  status:
    loadBalancer: {}
Service m-kserve-workload-svc:
  metadata:
    annotations:
      berth.serving.kserve.io/offer: '{"models":["m"],"revisions":[{"selector":{"app.kubernetes.io/name":"m","app.kubernetes.io/part-of":"llminferenceservice","kserve.io/component":"workload","llm-d.ai/role":"decode"},"port":8000,"percent":100,"picker":{"selector":{"app.kubernetes.io/component":"llminferenceservice-router-scheduler","app.kubernetes.io/name":"m","app.kubernetes.io/part-of":"llminferenceservice"},"port":"grpc"}}]}'
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
      berth.serving.kserve.io/language-model: "true"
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
      llm-d.ai/role: decode
  status:
    loadBalancer: {}
picker:
  metadata:
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
    name: ns-m-epp-auth-rb
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: system:auth-delegator
  subjects:
  - kind: ServiceAccount
    name: m-epp-sa
    namespace: ns
pools:
- endpointPickerRef:
    failureMode: FailOpen
    kind: Service
    name: m-epp-service
    port:
      number: 9002
  selector:
    matchLabels:
      app.kubernetes.io/name: m
      app.kubernetes.io/part-of: llminferenceservice
      kserve.io/component: workload
  targetPorts:
  - number: 8000
- extensionRef:
    failureMode: FailOpen
    kind: Service
    name: m-epp-service
    portNumber: 9002
  selector:
    app.kubernetes.io/name: m
    app.kubernetes.io/part-of: llminferenceservice
    kserve.io/component: workload
  targetPortNumber: 8000
