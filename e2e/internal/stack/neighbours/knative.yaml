resources: [all.yaml]
sortOptions: {order: legacy}
patches:
  - target: {kind: Deployment, name: traefik}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/image, value: {{json .Traefik}}}
  - target: {kind: ConfigMap, name: config-network}
    patch: |
      - {op: replace, path: /data, value: {ingress-class: traefik.ingress.networking.knative.dev}}
  - target: {kind: ConfigMap, name: config-domain}
    patch: |
      - {op: replace, path: /data, value: {example.com: ""}}
  # The images are on the nodes already, and no registry can name their digests.
  - target: {kind: ConfigMap, name: config-deployment}
    patch: |
      - op: replace
        path: /data
        value:
          queue-sidecar-image: {{json (index .Images "queue-proxy")}}
          queue-sidecar-cpu-request: 5m
          registries-skipping-tag-resolving: {{json (print "index.docker.io," .Registry)}}
  # The shortest waits before a revision goes to zero.
  - target: {kind: ConfigMap, name: config-autoscaler}
    patch: |
      - {op: replace, path: /data, value: {stable-window: 6s, scale-to-zero-grace-period: 6s}}
  # With no requests left to measure against, these could not work.
  - target: {kind: HorizontalPodAutoscaler}
    patch: '{$patch: delete, apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: any}}'
