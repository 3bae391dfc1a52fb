{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $name := include "berth.name" . }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
priority: 0
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
readOnlyRootFilesystem: false
# The init container is root, to hand the folder to the agent's user.
runAsUser: {type: RunAsAny}
allowedCapabilities: [CHOWN, DAC_OVERRIDE]
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
# Nothing relabels a hostPath, so SELinux would keep an ordinary container from writing to it.
seLinuxContext:
  type: MustRunAs
  seLinuxOptions: {type: spc_t, level: s0}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [hostPath, projected]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-scc
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ $name }}], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-scc
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-scc}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
