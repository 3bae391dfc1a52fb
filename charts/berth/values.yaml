global:
  # Takes the place of ghcr.io/berth-serving in the name of each image.
  imageRegistry: ""
  # One tag for all images, in place of each component's version.
  imageTag: ""

# Each component takes the values of its own chart under its name.
isvc-manager:
  enabled: true
runtimes:
  enabled: true
llmisvc-manager:
  enabled: true
localmodel-manager:
  enabled: false
localmodel-agent:
  enabled: false
activator:
  enabled: false
llm-gateway:
  enabled: false

# The keys of the ConfigMap inferenceservice-config. With none, the chart leaves that ConfigMap alone.
#
#   settings:
#     ingress: {ingressClassName: traefik, ingressDomain: models.example.org}
settings: {}
