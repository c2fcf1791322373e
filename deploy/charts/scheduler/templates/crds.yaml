{{- include "basalt.crds" (dict "root" . "own" (list "scheduling.volcano.sh")) }}
