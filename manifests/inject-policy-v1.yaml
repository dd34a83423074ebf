# Rendered from manifests/chart by `make manifests`. Do not edit.
---
# Source: syncgate/templates/inject-policy.yaml
# The policy is tried once for each pod of the controller, so it adds no gate while none of them is Ready.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: syncgate-inject
  labels:
    app.kubernetes.io/name: syncgate
    app.kubernetes.io/instance: "syncgate"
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
        params.spec.?serviceAccountName.orValue('') == 'syncgate' &&
        !has(params.metadata.deletionTimestamp) &&
        params.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    - name: not-gated-yet
      expression: >-
        !object.spec.?readinessGates.orValue([]).exists(g, g.conditionType == 'syncgate.dev/ready')
    # The controller lists a namespace's covered Services as "name:key=value,key=value name:key=value".
    # The search for a first pair spares most pods the slow walk through that list.
    - name: labelled-or-covered
      expression: >-
        object.metadata.?labels[?'syncgate.dev/inject'].orValue('') == 'true' ||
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
          [JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': 'syncgate.dev/ready'}}] :
          [JSONPatch{op: 'add', path: '/spec/readinessGates', value: [{'conditionType': 'syncgate.dev/ready'}]}]) +
          (object.metadata.?labels[?'syncgate.dev/inject'].orValue('') == 'true' ? [] : has(object.metadata.annotations) ?
          [JSONPatch{op: 'add', path: '/metadata/annotations/syncgate.dev~1automatic', value: 'true'}] :
          [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'syncgate.dev/automatic': 'true'}}])
---
# Source: syncgate/templates/inject-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: syncgate-inject
  labels:
    app.kubernetes.io/name: syncgate
    app.kubernetes.io/instance: "syncgate"
spec:
  policyName: syncgate-inject
  paramRef:
    namespace: "kube-system"
    selector:
      matchLabels:
        app.kubernetes.io/name: syncgate
        app.kubernetes.io/instance: "syncgate"
    parameterNotFoundAction: Allow
