{{- define "syncgate.name" -}}
{{- ternary .Release.Name (printf "%s-syncgate" .Release.Name) (contains "syncgate" .Release.Name) -}}
{{- end -}}

{{- define "syncgate.labels" -}}
app.kubernetes.io/name: syncgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Helm reads a tag of digits as a number, and would print a long one with an exponent. */}}
{{- define "syncgate.imageTag" -}}
{{- $tag := .Values.image.tag -}}
{{- if or (kindIs "string" $tag) (kindIs "invalid" $tag) -}}
{{- $tag | default .Chart.AppVersion -}}
{{- else -}}
{{- int64 $tag -}}
{{- end -}}
{{- end -}}

{{/* The metadata of a namespaced object in the release's namespace. */}}
{{- define "syncgate.metadata" -}}
name: {{ include "syncgate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "syncgate.labels" . | nindent 2 }}
{{- end -}}

{{/* A pod's labels and annotations. Takes root and labels. A mesh's injector is a webhook too, and its proxy would stand between the probes and the pods. */}}
{{- define "syncgate.podMetadata" -}}
{{- $noMeshLabels := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" "kuma.io/sidecar-injection" "disabled" }}
{{- $noMeshAnnotations := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" -}}
labels:
  {{- merge .labels (.root.Values.podLabels | default dict) $noMeshLabels | toYaml | nindent 2 }}
annotations:
  {{- merge (dict) (.root.Values.podAnnotations | default dict) $noMeshAnnotations | toYaml | nindent 2 }}
{{- end -}}

{{- define "syncgate.podSettings" -}}
enableServiceLinks: false
{{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- with .Values.podSecurityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "syncgate.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (include "syncgate.imageTag" .) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- with .Values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* Whether the controller annotates its own pods for the inject policy, which install.yaml leaves to a second file. */}}
{{- define "syncgate.vouches" -}}
{{- if and .Values.injectPolicy.enabled (not .Values.observe) }}true{{ end -}}
{{- end -}}

{{/* The controller derives the same name from --condition-type. */}}
{{- define "syncgate.leaseName" -}}
{{- if eq .Values.conditionType "syncgate.dev/ready" -}}
syncgate
{{- else -}}
syncgate-{{ regexReplaceAll "[^a-z0-9]" (lower .Values.conditionType) "-" }}
{{- end -}}
{{- end -}}

{{/* The version of the inject policy's API, or nothing if the policy is left out. An observer would never open the gates it adds. */}}
{{- define "syncgate.injectPolicyVersion" -}}
{{- $newest := "" -}}
{{- if and .Values.injectPolicy.enabled (not .Values.observe) -}}
{{- range list "v1beta1" "v1" -}}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) -}}
{{- $newest = . -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- $newest -}}
{{- end -}}

{{/* A role and its binding. Takes root, suffix, rules and, for a Role, namespace. Another account than the controller's, and more metadata, are optional. */}}
{{- define "syncgate.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $name := printf "%s-%s" (include "syncgate.name" .root) .suffix }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "syncgate.labels" .root | nindent 4 }}
  {{- with .metadata }}
  {{- nindent 2 . }}
  {{- end }}
rules:
  {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "syncgate.labels" .root | nindent 4 }}
  {{- with .metadata }}
  {{- nindent 2 . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default (include "syncgate.name" .root) }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}
