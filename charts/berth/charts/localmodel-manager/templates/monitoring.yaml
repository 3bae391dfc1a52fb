{{- include "berth.monitoring" (dict "root" . "manager" true) }}
