{{- $settings := dict "root" . "webhook" true }}
{{- if .Values.certManager.enabled }}
{{- $_ := set $settings "flags" (dict "cert-dir" "/etc/basalt/serving") }}
{{- $_ := set $settings "secrets" (dict "serving" "basalt-admission-serving") }}
{{- $_ := set $settings "parts" (list "review") }}
{{- end }}
{{- include "basalt.access" $settings }}
{{- include "basalt.deployment" $settings }}
{{- include "basalt.network" $settings }}
