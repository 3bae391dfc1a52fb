{{- $lease := "kserve-controller-manager-leader-lock" }}
{{- include "berth.rbac" (dict "root" . "lease" $lease) }}
{{- $spec := include "berth.ownObjectsOnly" (dict "root" . "lease" $lease "kinds" (list "InferenceService" "InferenceGraph")) }}
{{- include "berth.policy" (list . (include "berth.clusterName" .) $spec) }}
