# Leader election.
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [basalt-eventwatch], verbs: [get, update]}
