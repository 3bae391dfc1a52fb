apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceServiceConfig
metadata:
  name: kserve-config-llm-router-route
spec:
  router:
    route:
      http:
        spec:
          parentRefs:
            - group: gateway.networking.k8s.io
              kind: Gateway
              name: "{{ .GlobalConfig.IngressGatewayName }}"
              namespace: "{{ .GlobalConfig.IngressGatewayNamespace }}"
          # Without a scheduler, the manager sends the pool's share to the Service too.
          rules:
            - matches:
                - path: {type: PathPrefix, value: "/{{ .Namespace }}/{{ .Name }}/v1/completions"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/completions}
              backendRefs: &pool
                - group: inference.networking.k8s.io
                  kind: InferencePool
                  name: "{{ ChildName .Name `-inference-pool` }}"
                  port: 8000
                  weight: 1
              timeouts: &none {request: 0s, backendRequest: 0s} # a completion may stream for minutes
            - matches:
                - path: {type: PathPrefix, value: "/{{ .Namespace }}/{{ .Name }}/v1/chat/completions"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/chat/completions}
              backendRefs: *pool
              timeouts: *none
            - matches:
                - path: {type: PathPrefix, value: "/{{ .Namespace }}/{{ .Name }}/v1/responses"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/responses}
              backendRefs: *pool
              timeouts: *none
            # The manager turns this rule into one for each path that may be published.
            - matches:
                - path: {type: PathPrefix, value: "/{{ .Namespace }}/{{ .Name }}"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /}
              backendRefs:
                - group: ""
                  kind: Service
                  name: "{{ ChildName .Name `-kserve-workload-svc` }}"
                  port: 8000
                  weight: 1
              timeouts: *none
