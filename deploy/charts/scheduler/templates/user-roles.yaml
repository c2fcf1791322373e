{{- include "basalt.userRoles" (dict "root" .
  "kinds" (dict "scheduling.volcano.sh" (list "podgroups"))
  "viewOnly" (dict "scheduling.volcano.sh" (list "queues"))) }}
