{{- define "localmodel.ownObjectsOnly" -}}
matchConstraints:
  resourceRules:
    - apiGroups: ["", batch, coordination.k8s.io, serving.kserve.io]
      apiVersions: ["*"]
      resources: [nodes, persistentvolumes, persistentvolumeclaims, secrets, jobs, leases, localmodelcaches, localmodelnamespacecaches]
      operations: [CREATE, UPDATE, DELETE]
matchConditions:
  - name: from-the-manager
    expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "berth.name" . }}"
variables:
  - name: objects
    expression: "[object, oldObject].filter(o, o != null)"
  - name: isOfACache
    expression: variables.objects.all(o, o.metadata.?labels[?"berth.serving.kserve.io/cache"].hasValue())
  - name: folder
    expression: variables.objects[0].spec.?local.?path.or(variables.objects[0].spec.?hostPath.?path).orValue("")
  # KServe's volumes for a namespace cache have no label. They go with their cache, and are known by their names.
  - name: isKServesVolume
    expression: >-
      request.operation == "DELETE" && !has(oldObject.metadata.labels) && variables.folder != "" && has(oldObject.spec.claimRef) &&
      (request.name == oldObject.spec.claimRef.name + "-" + oldObject.spec.claimRef.namespace ||
        request.name == oldObject.spec.claimRef.name && request.name.endsWith("-download"))
  - name: isKServesClaim
    expression: >-
      request.operation == "DELETE" && (oldObject.spec.?volumeName.orValue("") == request.name + "-" + request.namespace ||
        oldObject.spec.?volumeName.orValue("") == request.name && request.name.endsWith("-download"))
validations:
  - expression: >-
      request.kind.kind != "Node" ||
      (object.?spec == oldObject.?spec && object.metadata.?annotations == oldObject.metadata.?annotations &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      variables.objects.all(o, o.metadata.?labels.orValue({}).all(key, key.startsWith("cache.berth.serving.kserve.io/") ||
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])))
    message: localmodel-manager may change only its own labels on a Node
    reason: Forbidden
  - expression: >-
      request.kind.kind != "PersistentVolume" || variables.isKServesVolume ||
      (variables.isOfACache && variables.folder.matches("/(models|staging)/[0-9a-f]{16}(-[a-z0-9-]+)?$"))
    message: localmodel-manager may make and delete only volumes that show one copy of a model
    reason: Forbidden
  - expression: request.kind.kind != "PersistentVolumeClaim" || variables.isOfACache || variables.isKServesClaim
    message: localmodel-manager may change only the claims of caches
    reason: Forbidden
  - expression: >-
      request.kind.kind != "Job" ||
      (variables.isOfACache && variables.objects.all(o, o.metadata.?ownerReferences.orValue([]).exists(r, r.kind == "LocalModelNode")))
    message: localmodel-manager may make and delete only download Jobs
    reason: Forbidden
  - expression: request.kind.group != "serving.kserve.io" || object.spec == oldObject.spec
    message: localmodel-manager may not edit a cache
    reason: Forbidden
  - expression: >-
      !(request.kind.kind in ["Secret", "Lease"]) ||
      object.metadata.name == (request.kind.kind == "Secret" ? {{ include "berth.webhook" . | toJson }} : "kserve-local-model-manager-leader-lock")
    message: localmodel-manager may write only its own Secret and Lease
    reason: Forbidden
{{- end }}

{{- /* A pod that had a download's folder mounted could go on writing to the copy after it was published. */}}
{{- define "localmodel.downloadsOnly" -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/ephemeralcontainers], operations: [CREATE, UPDATE]}
    - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
matchConditions:
  - name: mounts-a-download
    expression: >-
      (request.kind.kind == "Job" ? dyn(object).spec.template.spec : dyn(object).spec).?volumes.orValue([]).exists(v,
        v.?persistentVolumeClaim.?claimName.orValue("").endsWith(".staging.berth"))
variables:
  # The manager may make volumes, and so may whoever restores a backup.
  - name: isTrusted
    expression: authorizer.group("").resource("persistentvolumes").check("create").allowed()
  - name: isFromAJob
    expression: >-
      request.kind.kind == "Pod" && object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == "Job") &&
      authorizer.group("batch").resource("jobs").subresource("status").check("update").allowed()
  - name: runsTheSame
    expression: >-
      dyn(object).spec.containers.map(c, c.image) == dyn(oldObject).spec.containers.map(c, c.image) &&
      dyn(object).spec.?ephemeralContainers == dyn(oldObject).spec.?ephemeralContainers
validations:
  - expression: '(request.operation == "CREATE" ? variables.isFromAJob : variables.runsTheSame) || variables.isTrusted'
    message: a claim whose name ends in .staging.berth is for the model cache's own downloads
    reason: Forbidden
{{- end }}

{{- $name := include "berth.name" . }}
{{- include "berth.policy" (list . $name (include "localmodel.ownObjectsOnly" .)) }}
{{- include "berth.policy" (list . (print $name "-downloads") (include "localmodel.downloadsOnly" .)) }}

{{- /*
No pod may mount a cache's claim for writing. The volume cannot see to that, since runc makes a
read-only mount writable for a pod that asks. The caches supply the names, so this needs no manager.
*/}}
{{- range $kind := list "LocalModelCache" "LocalModelNamespaceCache" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-{{ lower $kind }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
spec:
  # With Fail, a missing CRD would refuse every pod in the cluster. The sizes below keep the rule
  # within CEL's budget, so that a pod cannot get past it by making it fail.
  failurePolicy: Ignore
  paramKind: {apiVersion: serving.kserve.io/v1alpha1, kind: {{ $kind }}}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}
  variables:
    - name: claims
      expression: >-
        params.spec.nodeGroups.map(group, params.metadata.name + "-" + group) + params.?status.?nodeGroups.orValue([]).map(s, s.claimName)
    # The claims of refreshed versions are known by their suffix, since a list of them could exceed CEL's budget.
    # An ephemeral volume's claim is named after the pod and the volume, and may exist already.
    - name: writable
      expression: >-
        object.spec.volumes.filter(v, has(v.persistentVolumeClaim) ?
          !v.persistentVolumeClaim.?readOnly.orValue(false) &&
            (v.persistentVolumeClaim.claimName.endsWith(".cache.berth") || v.persistentVolumeClaim.claimName in variables.claims) :
          has(v.ephemeral) && (object.metadata.name + "-" + v.name) in variables.claims).map(v, v.name)
    - name: containers
      expression: dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([])) + dyn(object.spec.?ephemeralContainers.orValue([]))
  validations:
    - expression: "!has(object.spec.volumes) || size(object.spec.volumes) <= 2048"
      message: spec.volumes may have at most 2048 items in a cluster with model caches
      reason: Forbidden
    - expression: >-
        !has(object.spec.volumes) || size(object.spec.volumes) > 2048 || size(variables.writable) == 0 ||
        (size(variables.writable) <= 8 && size(variables.containers) <= 64 && variables.containers.all(c, !has(c.volumeMounts) ||
          size(c.volumeMounts) <= 256 && c.volumeMounts.all(m, m.?readOnly.orValue(false) || !(m.name in variables.writable))))
      messageExpression: >-
        "volume " + variables.writable[0] + " names a claim of a model cache, which no pod may write to; set readOnly on its persistentVolumeClaim"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-{{ lower $kind }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}-{{ lower $kind }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
