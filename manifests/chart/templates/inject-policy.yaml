{{- $version := include "syncgate.injectPolicyVersion" . -}}
{{- if and .Values.gateAll (not .Values.observe) -}}
{{- if not (and .Values.injectPolicy.enabled .Values.rbac.clusterReads) -}}
{{- fail "gateAll needs injectPolicy.enabled, to add the gate, and rbac.clusterReads, to find the webhooks" -}}
{{- else if not $version -}}
{{- fail "gateAll needs MutatingAdmissionPolicy, which this cluster does not serve (it is on from Kubernetes 1.36). Install without gateAll, and gate each webhook with `gatecontroller inject`, with the patch in manifests/kustomize, or with a readinessGates entry in its pod template. For `helm template`, pass --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
{{- end -}}
{{- end -}}
{{- if $version -}}
{{- $name := printf "%s-inject" (include "syncgate.name" .) -}}
{{- $labelled := "object.metadata.?labels[?'syncgate.dev/inject'].orValue('') == 'true'" -}}
# The policy is tried once for each pod of the controller, so it adds no gate while none of them is Ready.
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "syncgate.labels" . | nindent 4 }}
spec:
  # A pod with no gate is better than no pod.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind:
    apiVersion: v1
    kind: Pod
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    {{- with .Values.namespaces }}
    # Elsewhere no one would open the gate.
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson . }}
    {{- end }}
    objectSelector:
      matchExpressions:
        # The controller must never wait for itself.
        - key: app.kubernetes.io/name
          operator: NotIn
          values: [syncgate]
        - key: syncgate.dev/inject
          operator: NotIn
          values: ["false"]
  matchConditions:
    - name: controller-is-ready
      expression: >-
        params.spec.?serviceAccountName.orValue('') == '{{ include "syncgate.name" . }}' &&
        !has(params.metadata.deletionTimestamp) &&
        params.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    - name: not-gated-yet
      expression: >-
        !object.spec.?readinessGates.orValue([]).exists(g, g.conditionType == '{{ .Values.conditionType }}')
    # The controller lists a namespace's covered Services as "name:key=value,key=value name:key=value".
    # The search for a first pair spares most pods the slow walk through that list.
    - name: labelled-or-covered
      expression: >-
        {{ $labelled }} ||
        has(object.metadata.labels) &&
        params.metadata.?annotations[?('covered.syncgate.dev/' + request.namespace)].optMap(services,
        object.metadata.labels.exists(key, services.contains(':' + key + '=' + object.metadata.labels[key])) &&
        services.split(' ').exists(service, service.split(':')[1].split(',').all(pair,
        pair.split('=')[0] in object.metadata.labels &&
        object.metadata.labels[pair.split('=')[0]] == pair.split('=')[1]))).orValue(false)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.readinessGates) ?
          [JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': '{{ .Values.conditionType }}'}}] :
          [JSONPatch{op: 'add', path: '/spec/readinessGates', value: [{'conditionType': '{{ .Values.conditionType }}'}]}]) +
          ({{ $labelled }} ? [] : has(object.metadata.annotations) ?
          [JSONPatch{op: 'add', path: '/metadata/annotations/syncgate.dev~1automatic', value: 'true'}] :
          [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'syncgate.dev/automatic': 'true'}}])
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "syncgate.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  paramRef:
    namespace: {{ .Release.Namespace | quote }}
    selector:
      matchLabels:
        {{- include "syncgate.labels" . | nindent 8 }}
    parameterNotFoundAction: Allow
{{- end }}
