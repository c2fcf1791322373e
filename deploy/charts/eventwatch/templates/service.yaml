{{- $settings := dict "root" . }}
{{- include "basalt.access" $settings }}
{{- include "basalt.deployment" $settings }}
{{- include "basalt.network" $settings }}
