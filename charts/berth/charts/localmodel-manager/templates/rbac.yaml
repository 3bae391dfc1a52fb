{{ include "berth.rbac" (dict "root" . "lease" "kserve-local-model-manager-leader-lock") }}
