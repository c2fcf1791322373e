{{/*
Names do not depend on the release: a cluster has one Basalt, and its RBAC rules name its Leases and Secrets.
*/}}
{{- define "basalt.name" -}}
basalt-{{ .Chart.Name }}
{{- end }}

{{/* basalt.selector and basalt.labels take a list: the root context and a component. */}}
{{- define "basalt.selector" -}}
app.kubernetes.io/name: basalt-{{ index . 1 }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- end }}

{{- define "basalt.labels" -}}
{{ include "basalt.selector" . }}
app.kubernetes.io/part-of: basalt
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The metadata of a service's object outside any namespace, and of one inside the release's. */}}
{{- define "basalt.clusterMetadata" -}}
metadata:
  name: {{ include "basalt.name" . }}
  labels: {{- include "basalt.labels" (list . .Chart.Name) | nindent 4 }}
{{- end }}

{{- define "basalt.metadata" -}}
{{ include "basalt.clusterMetadata" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* The metadata of a hook's object. Takes root, component, events and weight. */}}
{{- define "basalt.hookMetadata" -}}
metadata:
  name: basalt-{{ .component }}
  labels: {{- include "basalt.labels" (list .root .component) | nindent 4 }}
  annotations:
    helm.sh/hook: {{ .events }}
    helm.sh/hook-weight: {{ .weight | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
