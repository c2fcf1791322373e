{{- $source := .Files.Get "webhooks.yaml" | replace "NAMESPACE" .Release.Namespace | fromYaml }}
{{- range $kind, $hooks := dict "Mutating" $source.mutating "Validating" $source.validating }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
{{ include "basalt.clusterMetadata" $ }}
  {{- if $.Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/basalt-admission
  {{- end }}
{{- /* The service or cert-manager writes caBundle. An upgrade leaves it alone because it is not here. */}}
webhooks:
  {{- range $hooks }}
  {{- $service := dict "name" (include "basalt.name" $) "namespace" $.Release.Namespace "port" 443 "path" .path }}
  {{- $client := empty $.Values.url | ternary (dict "service" $service) (dict "url" (print $.Values.url .path)) }}
  {{- set (omit . "path") "clientConfig" $client | list | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
