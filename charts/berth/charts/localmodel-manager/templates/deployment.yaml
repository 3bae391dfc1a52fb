{{ include "berth.deployment" (dict "root" . "args" list) }}
