{{/* The image of one of Basalt's programs, locked down. Takes a list: the root context and the program. */}}
{{- define "basalt.container" -}}
{{- $image := (first .).Values.global.image -}}
name: {{ index . 1 }}
image: {{ printf "%s/basalt-%s:%s" $image.registry (index . 1) ($image.tag | default (first .).Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{ include "basalt.containerSecurity" . }}
{{- end }}

{{- define "basalt.containerSecurity" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every pod's spec has. Takes a list: the root context and the values that place the pod. */}}
{{- define "basalt.podSettings" -}}
{{- $values := index . 1 -}}
{{- /* Service links would set BASALT_* variables, which the services read as flags. */ -}}
enableServiceLinks: false
securityContext: {{- merge (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) ($values.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- with (first .).Values.global.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick $values "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Keeps replicas on different nodes where there are enough. Takes a list: the root context and a component. */}}
{{- define "basalt.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "basalt.selector" . | nindent 8 }}
{{- end }}

{{/* Allows one pod at a time to be drained. Takes a list: the root context and a component. */}}
{{- define "basalt.disruptionBudget" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: basalt-{{ index . 1 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels: {{- include "basalt.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "basalt.selector" . | nindent 6 }}
{{- end }}
