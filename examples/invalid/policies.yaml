# Refused: spec.policies[1].events[1]
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: policies
spec:
  policies:
    - {event: PodEvicted, action: RestartPod}
    - {events: [PodFailed, PodEvicted], action: AbortJob} # PodEvicted has a policy already
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers: [{name: main, image: "busybox:1.37"}]
