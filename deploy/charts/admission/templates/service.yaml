{{- $settings := dict "root" . "webhook" true "flags" (dict "webhook-drain" "3s") }}
{{- if .Values.certManager.enabled }}
{{- $_ := set $settings.flags "cert-dir" "/etc/basalt/serving" }}
{{- $_ := set $settings "secrets" (dict "serving" "basalt-admission-serving") }}
{{- $_ := set $settings "parts" (list "review") }}
{{- end }}
{{- include "basalt.access" $settings }}
{{- include "basalt.deployment" $settings }}
{{- include "basalt.network" $settings }}
