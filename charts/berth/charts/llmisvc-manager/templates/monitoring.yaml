{{- include "berth.monitoring" (dict "root" . "manager" true "kinds" (list "LLMInferenceService")) }}
