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
            - name: v1-completions-path
              matches:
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
            - name: v1-chat-completions-path
              matches:
                - path: {type: PathPrefix, value: "/{{ .Namespace }}/{{ .Name }}/v1/chat/completions"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/chat/completions}
              backendRefs: *pool
              timeouts: *none
            - name: v1-responses-path
              matches:
                - path: {type: PathPrefix, value: "/{{ .Namespace }}/{{ .Name }}/v1/responses"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/responses}
              backendRefs: *pool
              timeouts: *none
            - name: v1-messages-path
              matches:
                - path: {type: PathPrefix, value: "/{{ .Namespace }}/{{ .Name }}/v1/messages"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/messages}
              backendRefs: *pool
              timeouts: *none
            # The manager repeats each match on this header for every adapter, or removes it if routing by name is off.
            - name: v1-model-routing
              matches:
                - path: {type: Exact, value: /v1/completions}
                  headers: &model
                    - type: Exact
                      name: "{{ .GlobalConfig.ModelBasedRoutingHeaderName }}"
                      value: "publishers/{{ .Namespace }}/models/{{ .Spec.Model.Name }}"
                - {path: {type: Exact, value: /v1/completions/}, headers: *model}
                - {path: {type: Exact, value: /v1/chat/completions}, headers: *model}
                - {path: {type: Exact, value: /v1/chat/completions/}, headers: *model}
                - {path: {type: Exact, value: /v1/responses}, headers: *model}
                - {path: {type: Exact, value: /v1/responses/}, headers: *model}
                - {path: {type: Exact, value: /v1/messages}, headers: *model}
                - {path: {type: Exact, value: /v1/messages/}, headers: *model}
              backendRefs: *pool
              timeouts: *none
            - name: v1-completions-publisher-path
              matches:
                - path: {type: PathPrefix, value: "/publishers/{{ .Namespace }}/models/{{ .Spec.Model.Name }}/v1/completions"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/completions}
              backendRefs: *pool
              timeouts: *none
            - name: v1-chat-completions-publisher-path
              matches:
                - path: {type: PathPrefix, value: "/publishers/{{ .Namespace }}/models/{{ .Spec.Model.Name }}/v1/chat/completions"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/chat/completions}
              backendRefs: *pool
              timeouts: *none
            - name: v1-responses-publisher-path
              matches:
                - path: {type: PathPrefix, value: "/publishers/{{ .Namespace }}/models/{{ .Spec.Model.Name }}/v1/responses"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/responses}
              backendRefs: *pool
              timeouts: *none
            - name: v1-messages-publisher-path
              matches:
                - path: {type: PathPrefix, value: "/publishers/{{ .Namespace }}/models/{{ .Spec.Model.Name }}/v1/messages"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/messages}
              backendRefs: *pool
              timeouts: *none
            # The manager narrows these three rules to the paths that may be published.
            - name: v1-catch-all-path
              matches:
                - path: {type: PathPrefix, value: "/{{ .Namespace }}/{{ .Name }}"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /}
              backendRefs: &service
                - kind: Service
                  name: "{{ ChildName .Name `-kserve-workload-svc` }}"
                  port: 8000
                  weight: 1
              timeouts: *none
            - name: v1-publisher-path-catch-all
              matches:
                - path: {type: PathPrefix, value: "/publishers/{{ .Namespace }}/models/{{ .Spec.Model.Name }}"}
              filters:
                - type: URLRewrite
                  urlRewrite:
                    path: {type: ReplacePrefixMatch, replacePrefixMatch: /}
              backendRefs: *service
              timeouts: *none
            - name: v1-catch-all-model-routing
              matches:
                - {path: {type: PathPrefix, value: /}, headers: *model}
              backendRefs: *service
              timeouts: *none
