{{- $settings := dict "root" . "flags" (dict "enforce" .Values.enforce) }}
{{- include "basalt.access" $settings }}
{{- include "basalt.deployment" $settings }}
{{- include "basalt.network" $settings }}
