{{ include "berth.account" (dict "root" .) }}
