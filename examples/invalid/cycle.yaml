# Refused: spec.flows[0].dependsOn.targets
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata:
  name: cycle
spec:
  flows:
    - {name: train, dependsOn: {targets: [tune]}}
    - {name: tune, dependsOn: {targets: [train]}}
    - {name: report, dependsOn: {targets: [tune]}}
