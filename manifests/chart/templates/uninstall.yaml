{{- define "syncgate.releaseRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
{{- end -}}

{{- define "syncgate.afterUninstall" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end -}}

{{- /* Only a cluster lists kinds. So plain `helm template` leaves these hooks out, which kubectl would run at once. */}}
{{- if and (not .Values.observe) (.Capabilities.APIVersions.Has "batch/v1/Job") }}
{{- $name := printf "%s-uninstall" (include "syncgate.name" .) }}
{{- $hook := include "syncgate.afterUninstall" . }}
# These exist only for a moment, once the policy and the controller are gone and no gate can be added or closed.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $hook | nindent 2 }}
{{- range .Values.namespaces | default (list "") }}
{{- include "syncgate.grant" (dict "root" $ "suffix" "uninstall" "rules" "syncgate.releaseRules" "namespace" . "account" $name "metadata" $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's name must fit in a label.
  name: {{ include "syncgate.name" . | trunc 53 | trimSuffix "-" }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  {{- $hook | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  activeDeadlineSeconds: 120
  template:
    metadata:
      {{- include "syncgate.podMetadata" (dict "root" . "labels" (dict "app.kubernetes.io/name" "syncgate-uninstall")) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      {{- include "syncgate.podSettings" . | nindent 6 }}
      {{- $namespaces := .Values.namespaces | default (list "") }}
      # All but the last are init containers, so that the pod requests the resources of one.
      initContainers:
        {{- range $i, $namespace := $namespaces }}
        {{- if eq $namespace (last $namespaces) }}
      containers:
        {{- end }}
        - name: release-{{ $i }}
          args:
            - release
            - --closed
            - --condition-type={{ $.Values.conditionType }}
            {{- if $namespace }}
            - --namespace={{ $namespace }}
            - --all
            {{- else }}
            - --all-namespaces
            {{- end }}
            {{- range $.Values.extraArgs }}
            {{- if hasPrefix "--selector=" . }}
            - {{ quote . }}
            {{- end }}
            {{- end }}
          {{- include "syncgate.container" $ | nindent 10 }}
        {{- end }}
---
# Helm deletes what has a hook's name, and so removes the Lease that the controller made.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ include "syncgate.leaseName" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $hook | nindent 2 }}
{{- end }}
