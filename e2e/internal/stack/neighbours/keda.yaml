resources: [../config/default]
patches:
  # KEDA admits what its webhook fails to check, and a test would then prove nothing.
  - target: {kind: ValidatingWebhookConfiguration}
    patch: '[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"}]'
