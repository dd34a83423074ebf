{{- if and .Values.confinePolicy.enabled (not .Values.observe) -}}
{{- $name := printf "%s-confine" (include "syncgate.name" .) -}}
# Permission to patch pods/status also covers labels, annotations and every status field.
# Fields are compared by key, so ones that Kubernetes adds later are covered too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "syncgate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/status]
  matchConditions:
    - name: from-the-controller
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "syncgate.name" . }}'
  variables:
    # A pod's token names that pod.
    - name: ownPod
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([]) == [dyn(oldObject.metadata).uid]
    {{- range $age, $pod := dict "old" "oldObject" "new" "object" }}
    - name: {{ $age }}Metadata
      expression: dyn({{ $pod }}.metadata)
    - name: {{ $age }}Annotations
      expression: {{ $pod }}.metadata.?annotations.orValue({})
    - name: {{ $age }}Status
      expression: dyn({{ $pod }}.status)
    - name: {{ $age }}Others
      expression: >-
        has({{ $pod }}.status.conditions) ?
        {{ $pod }}.status.conditions.filter(c, c.type != '{{ $.Values.conditionType }}') : []
    {{- end }}
  validations:
    # The API server rewrites managedFields itself, and ignores what a status request says of them.
    - expression: >-
        variables.oldMetadata.all(k, k in ['annotations', 'managedFields'] || k in variables.newMetadata) &&
        variables.newMetadata.all(k, k in ['annotations', 'managedFields', 'resourceVersion'] ||
        k in variables.oldMetadata && variables.newMetadata[k] == variables.oldMetadata[k])
      reason: Forbidden
      message: syncgate may not change a pod's metadata
    - expression: >-
        variables.oldAnnotations == variables.newAnnotations ||
        variables.ownPod && [variables.oldAnnotations, variables.newAnnotations].all(annotations, annotations.all(k,
        k.startsWith('covered.syncgate.dev/') || variables.oldAnnotations[?k] == variables.newAnnotations[?k]))
      reason: Forbidden
      message: syncgate may not change a pod's metadata, except the annotations covered.syncgate.dev/* of its own pod
    {{- with .Values.namespaces }}
    - expression: >-
        variables.ownPod || request.namespace in {{ toJson . }}
      reason: Forbidden
      message: syncgate may change no pod outside its namespaces
    {{- end }}
    - expression: >-
        variables.oldStatus.all(k, k == 'conditions' || k in variables.newStatus) &&
        variables.newStatus.all(k, k == 'conditions' ||
        k in variables.oldStatus && variables.newStatus[k] == variables.oldStatus[k])
      reason: Forbidden
      message: syncgate may change no status field but its condition {{ .Values.conditionType }}
    # Compared as sets, because a strategic merge patch may reorder the list.
    - expression: >-
        size(variables.newOthers) == size(variables.oldOthers) &&
        variables.newOthers.all(c, c in variables.oldOthers) &&
        variables.oldOthers.all(c, c in variables.newOthers)
      reason: Forbidden
      message: syncgate may change no condition but {{ .Values.conditionType }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "syncgate.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
