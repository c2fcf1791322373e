# Incidents. With leader.yaml, this is all that --incidents-only needs.
cluster:
  - {apiGroups: [basalt.sh], resources: [failurepolicies], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims, nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # To find the Deployment of a pod, and the policy label of a Job that Volcano runs.
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get]}
  # Fail and Retry for batch/v1 Jobs that carry the label.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
namespace:
  # The open incidents of workloads that have no status field for them.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, create, update, delete]}
