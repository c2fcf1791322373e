---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: failurepolicies.basalt.sh
spec:
  group: basalt.sh
  names:
    kind: FailurePolicy
    listKind: FailurePolicyList
    plural: failurepolicies
    shortNames:
    - fp
    singular: failurepolicy
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              maxDisruptions:
                format: int32
                minimum: 0
                type: integer
              rules:
                items:
                  properties:
                    action:
                      type: string
                    cause:
                      type: string
                    class:
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    timeout:
                      type: string
                  required:
                  - action
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
