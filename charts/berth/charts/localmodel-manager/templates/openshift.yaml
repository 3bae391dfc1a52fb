{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $name := "berth-localmodel-download" }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
priority: 0
allowHostDirVolumePlugin: false
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
readOnlyRootFilesystem: false
# Downloads run as the agent's uid. Allowing only that one would rank this above restricted-v2, and
# OpenShift would then choose it for the account's other pods too.
runAsUser: {type: MustRunAsNonRoot}
allowedCapabilities: []
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
# The files get this level. With a namespace's own, no pod of another namespace could read them.
seLinuxContext:
  type: MustRunAs
  seLinuxOptions: {level: s0}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [configMap, csi, downwardAPI, emptyDir, ephemeral, persistentVolumeClaim, projected, secret]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-scc
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ $name }}], verbs: [use]}
{{- with .Values.jobNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-scc
  namespace: {{ quote . }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-scc}
subjects:
  # A cache may name any account of this namespace.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ print "system:serviceaccounts:" . | quote }}}
{{- end }}
{{- end }}
