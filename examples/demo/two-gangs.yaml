# Each gang needs all 40 GPUs of the sandbox. Placed pod by pod, they could get half
# each and wait for ever. Here one gets all, and the other starts when that one ends.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: gang-a
spec:
  minAvailable: 10
  tasks:
    - name: worker
      replicas: 10
      template:
        metadata:
          annotations:
            sim.basalt.sh/run-for: 6s
        spec:
          containers:
            - name: main
              image: registry.example/train:1
              resources:
                limits: {nvidia.com/gpu: 4}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: gang-b
spec:
  minAvailable: 10
  tasks:
    - name: worker
      replicas: 10
      template:
        metadata:
          annotations:
            sim.basalt.sh/run-for: 6s
        spec:
          containers:
            - name: main
              image: registry.example/train:1
              resources:
                limits: {nvidia.com/gpu: 4}
