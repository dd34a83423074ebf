# Webhooks shaped like those of the recipes. The test puts the way to a server in place of the words in capitals.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: recipes}
webhooks:
  - &webhook
    name: webhook.cert-manager.io
    clientConfig: OTHERS
    sideEffects: None
    admissionReviewVersions: [v1]
    timeoutSeconds: 30
    rules: [{operations: [CREATE, UPDATE], apiGroups: [cert-manager.io, acme.cert-manager.io], apiVersions: [v1], resources: ["*/*"]}]
  - <<: *webhook
    name: validation.gatekeeper.sh
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules: [{operations: [CREATE, UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*", pods/exec, pods/eviction]}]
  - <<: *webhook
    name: check-ignore-label.gatekeeper.sh
    rules: [{operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: ["*"], resources: [namespaces]}]
  - <<: *webhook
    name: validate.kyverno.svc-fail
    clientConfig: ENGINE
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, NAMESPACE]}]}
    rules: [{operations: ["*"], apiGroups: ["", apps], apiVersions: [v1], resources: [pods, configmaps, deployments], scope: Namespaced}]
  - <<: *webhook
    name: validate.nginx.ingress.kubernetes.io
    rules: [{operations: [CREATE, UPDATE], apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses]}]
  - <<: *webhook
    name: config.webhook.serving.knative.dev
    objectSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [knative-serving]}]}
    rules: [{operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: ["configmaps/*"], scope: Namespaced}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: recipes}
webhooks:
  - &webhook
    name: namespace.sidecar-injector.istio.io
    clientConfig: OTHERS
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector: {matchLabels: {istio-injection: enabled}}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
  - <<: *webhook
    name: object.sidecar-injector.istio.io
    namespaceSelector: {matchExpressions: [{key: istio-injection, operator: DoesNotExist}]}
    objectSelector: {matchLabels: {sidecar.istio.io/inject: "true"}}
  - <<: *webhook
    name: mservice.elbv2.k8s.aws
    namespaceSelector: {}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [services]}]
  - <<: *webhook
    name: monitor-webhooks.kyverno.svc
    clientConfig: ENGINE
    failurePolicy: Ignore
    namespaceSelector: {}
    objectSelector: {matchLabels: {app.kubernetes.io/name: kyverno}}
    rules: [{operations: [UPDATE], apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases]}]
---
apiVersion: v1
kind: Pod
metadata: {name: network-plugin, namespace: kube-system}
spec:
  priorityClassName: system-node-critical
  schedulingGates: [{name: example.com/never}]
  containers: [{name: agent, image: none}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: checker}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [services, pods], verbs: [list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: checker}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: checker}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: checker}]
