# Issuing and rotating the serving certificate. Not needed with --cert-dir.
cluster:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [basalt-admission]
    verbs: [get, list, watch, update]
namespace:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [basalt-admission-certs], verbs: [get, update]}
