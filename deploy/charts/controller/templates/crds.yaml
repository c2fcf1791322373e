{{- include "basalt.crds" (dict "root" . "own" (list "basalt.sh" "batch.volcano.sh" "bus.volcano.sh" "flow.volcano.sh")) }}
