KnativeService my-predictor-v2-explainer:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/owner-hash: 1:9ce34fd858720b89
      berth.serving.kserve.io/runtime-hash: 1:44136fa355b3678a
      berth.serving.kserve.io/template-ids: 3d40c1a7d5cf3bc7
      berth.serving.kserve.io/template-namespace: ns
      serving.knative.dev/rollout-duration: 60s
    labels:
      component: explainer
      serving.kserve.io/inferenceservice: my-predictor-v2
    name: my-predictor-v2-explainer
    namespace: ns
  spec:
    template:
      metadata:
        annotations:
          autoscaling.knative.dev/class: kpa.autoscaling.knative.dev
          autoscaling.knative.dev/min-scale: "1"
          serving.kserve.io/deploymentMode: Knative
        labels:
          component: explainer
          serving.kserve.io/inferenceservice: my-predictor-v2
      spec:
        containers:
        - args:
          - --model_name
          - my-predictor-v2
          - --predictor_host
          - my-predictor-v2-predictor.ns
          - --http_port
          - "8080"
          image: explain:1
          name: kserve-container
          resources:
            limits:
              cpu: "1"
              memory: 2Gi
            requests:
              cpu: "1"
              memory: 2Gi
    traffic:
    - latestRevision: true
      percent: 100
KnativeService my-predictor-v2-predictor:
  metadata:
    annotations:
      berth.serving.kserve.io/credentials-hash: 1:e10808d43975dc40
      berth.serving.kserve.io/owner-hash: 1:f9fef081655cb82f
      berth.serving.kserve.io/runtime-hash: 1:ffe13d789338e16d
      berth.serving.kserve.io/template-ids: 1dbbc71d88f7adc8
      berth.serving.kserve.io/template-namespace: ns
      serving.knative.dev/rollout-duration: 60s
    labels:
      component: predictor
      serving.kserve.io/inferenceservice: my-predictor-v2
    name: my-predictor-v2-predictor
    namespace: ns
  spec:
    template:
      metadata:
        annotations:
          autoscaling.knative.dev/class: kpa.autoscaling.knative.dev
          autoscaling.knative.dev/metric: rps
          autoscaling.knative.dev/min-scale: "0"
          autoscaling.knative.dev/target: "20"
          berth.serving.kserve.io/initializer-image: initializer:1
          internal.serving.kserve.io/storage-initializer-sourceuri: s3://b/m
          serving.kserve.io/deploymentMode: Knative
        labels:
          berth.serving.kserve.io/versions-key: 1dbbc71d88f7adc8
          component: predictor
          serving.kserve.io/inferenceservice: my-predictor-v2
      spec:
        containers:
        - env:
          - name: INFERENCE_SERVICE_NAME
            value: my-predictor-v2
          image: sklearn:1
          name: kserve-container
          resources: {}
        responseStartTimeoutSeconds: 30
        timeoutSeconds: 30
    traffic:
    - latestRevision: true
      percent: 10
    - latestRevision: false
      percent: 90
      revisionName: first
      tag: prev
VirtualService:
  gateways:
  - knative-serving/knative-local-gateway
  - mesh
  - knative-serving/knative-ingress-gateway
  hosts:
  - my-predictor-v2.ns.svc.cluster.local
  - my-predictor-v2.ns.example.com
  - example.com
  http:
  - headers:
      request:
        set:
          Host: my-predictor-v2-explainer.ns.svc.cluster.local
          KServe-Isvc-Name: my-predictor-v2
          KServe-Isvc-Namespace: ns
    match:
    - authority:
        regex: ^my-predictor-v2\.ns\.svc\.cluster\.local(?::\d{1,5})?$
      gateways:
      - knative-serving/knative-local-gateway
      - mesh
      uri:
        regex: ^/v1/models/[\w-]+:explain$
    - authority:
        regex: ^my-predictor-v2\.ns\.example\.com(?::\d{1,5})?$
      gateways:
      - knative-serving/knative-ingress-gateway
      uri:
        regex: ^/v1/models/[\w-]+:explain$
    route:
    - destination:
        host: knative-local-gateway.istio-system.svc.cluster.local
        port:
          number: 80
      weight: 100
  - headers:
      request:
        set:
          Host: my-predictor-v2-predictor.ns.svc.cluster.local
          KServe-Isvc-Name: my-predictor-v2
          KServe-Isvc-Namespace: ns
    match:
    - authority:
        regex: ^my-predictor-v2\.ns\.svc\.cluster\.local(?::\d{1,5})?$
      gateways:
      - knative-serving/knative-local-gateway
      - mesh
    - authority:
        regex: ^my-predictor-v2\.ns\.example\.com(?::\d{1,5})?$
      gateways:
      - knative-serving/knative-ingress-gateway
    route:
    - destination:
        host: knative-local-gateway.istio-system.svc.cluster.local
        port:
          number: 80
      weight: 100
  - headers:
      request:
        set:
          Host: my-predictor-v2-explainer.ns.svc.cluster.local
          KServe-Isvc-Name: my-predictor-v2
          KServe-Isvc-Namespace: ns
    match:
    - authority:
        regex: ^example\.com(?::\d{1,5})?$
      gateways:
      - knative-serving/knative-ingress-gateway
      uri:
        regex: ^/serving/my-predictor-v2(/v1/models/[\w-]+:explain)$
    rewrite:
      uriRegexRewrite:
        match: ^/serving/my-predictor-v2(/v1/models/[\w-]+:explain)$
        rewrite: \1
    route:
    - destination:
        host: knative-local-gateway.istio-system.svc.cluster.local
        port:
          number: 80
      weight: 100
  - headers:
      request:
        set:
          Host: my-predictor-v2-predictor.ns.svc.cluster.local
          KServe-Isvc-Name: my-predictor-v2
          KServe-Isvc-Namespace: ns
    match:
    - authority:
        regex: ^example\.com(?::\d{1,5})?$
      gateways:
      - knative-serving/knative-ingress-gateway
      uri:
        prefix: /serving/my-predictor-v2/
    - authority:
        regex: ^example\.com(?::\d{1,5})?$
      gateways:
      - knative-serving/knative-ingress-gateway
      uri:
        exact: /serving/my-predictor-v2
    rewrite:
      uri: /
    route:
    - destination:
        host: knative-local-gateway.istio-system.svc.cluster.local
        port:
          number: 80
      weight: 100
