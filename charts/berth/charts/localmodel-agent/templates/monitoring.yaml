{{- include "berth.monitoring" (dict "root" .) }}
