# An Argo CD config management plugin for a Helm chart. Its sidecar needs helm and gatecontroller on PATH.
# An Application's plugin.env can set INJECT_ARGS, such as "--drain=5s --also=worker".
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: syncgate
spec:
  init:
    command: [helm, dependency, update]
  generate:
    command: [sh, -efc]
    args:
      - |
        # Outside Argo CD's own namespace the name is <namespace>_<name>, which Helm refuses.
        manifests=$(helm template "${ARGOCD_APP_NAME#*_}" . --namespace "$ARGOCD_APP_NAMESPACE" --include-crds \
          --kube-version "$KUBE_VERSION" --api-versions "$KUBE_API_VERSIONS")
        printf '%s\n' "$manifests" | gatecontroller inject $ARGOCD_ENV_INJECT_ARGS
