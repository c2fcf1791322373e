# Refused: spec.minAvailable
# Refused: spec.tasks[1].name
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: shape
spec:
  minAvailable: 3 # there are only two pods
  tasks:
    - name: worker
      replicas: 1
      template: &pod
        spec:
          containers: [{name: main, image: "busybox:1.37"}]
    - name: worker # a second time
      replicas: 1
      template: *pod
