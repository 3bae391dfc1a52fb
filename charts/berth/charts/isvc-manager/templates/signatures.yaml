{{- $service := dict "key" "serving.kserve.io/inferenceservice" "operator" "Exists" }}
{{- include "berth.signedPods" (list . (dict "matchLabels" (dict "component" "predictor") "matchExpressions" (list $service))) }}
{{- /* ModelMesh loads a model by itself, so only admission can stop it. */}}
{{- $services := dict "apiGroups" (list "serving.kserve.io") "apiVersions" (list "v1beta1") "resources" (list "inferenceservices") "operations" (list "CREATE" "UPDATE") }}
{{- $mode := `.metadata.?annotations[?"serving.kserve.io/deploymentMode"].orValue("").trim().lowerAscii()` }}
{{- include "berth.whereSigned" (dict "root" . "suffix" "-signed-services" "match" (dict "resourceRules" (list $services))
  "holds" (printf `object%[1]s != "modelmesh" || (oldObject != null && oldObject%[1]s == "modelmesh" && oldObject.spec == object.spec)` $mode)
  "refusal" "ModelMesh checks none; choose the deployment mode Standard or Knative") }}
