# Gate the new pods of every webhook, with no change to its manifests. It needs MutatingAdmissionPolicy, which
# is on from Kubernetes 1.36. A Service opts out with syncgate.dev/gate: "false". Left out in observe mode.
gateAll: false

# Send each webhook's replicas the same dry-run samples, and compare their answers.
# A Service opts out with syncgate.dev/compare: "false".
compare: false

# Judge every pod behind a webhook Service and report through metrics and logs.
# RBAC is read-only and no gate is opened, so gate no pod while this is on.
observe: false

# Let the controller evict a replica whose Service has the annotation syncgate.dev/replace-after.
# Nothing else grants it that right. Left out in observe mode.
allowEviction: false

# Send dry-run test calls to every gated webhook. A Service opts out with syncgate.dev/test-calls: "false".
testCalls: false

# Watch only these namespaces, with a Role in each. Empty means all.
namespaces: []

# The readiness gate that this release serves.
conditionType: syncgate.dev/ready

# More flags for the controller, such as -v=2.
extraArgs: []

image:
  repository: syncgate.dev/gatecontroller
  # Defaults to the chart's appVersion. May end in @sha256:... Quote one such as "1.0", which YAML reads as a number.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

rbac:
  # Read webhook configurations, CRDs, APIServices and namespaces. Turning it off needs
  # `namespaces`, and leaves the controller no CA bundle to verify certificates against.
  clusterReads: true

confinePolicy:
  # A ValidatingAdmissionPolicy that lets the controller change only its condition, and on its own pod the list of covered Services.
  enabled: true

injectPolicy:
  # A MutatingAdmissionPolicy that gates new pods while a controller is Ready: those labelled
  # syncgate.dev/inject: "true", and those of a Service that gateAll or syncgate.dev/gate: "true" covers.
  # Left out in observe mode and where the cluster does not serve that API.
  enabled: true

# Both need the Prometheus Operator's CRDs. Its selectors often ask for a label.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

replicas: 2
priorityClassName: system-cluster-critical

# Enough for 1,000 gated pods, in a cluster of any size; see docs/performance.md.
# No memory limit: use grows with the number of gated pods, and new pods wait while the controller is down.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

podLabels: {}
podAnnotations: {}

# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule
