{{- include "basalt.crds" (dict "root" . "own" list) }}
