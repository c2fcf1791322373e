# "typo" takes all 40 GPUs of the sandbox for an image that does not exist. Basalt fails it
# after a grace, which the policy shortens from 90 s, and "waiting" gets the GPUs.
apiVersion: basalt.sh/v1alpha1
kind: FailurePolicy
metadata:
  name: impatient
spec:
  rules:
    - {cause: image.not-found, timeout: 15s, action: Fail}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: typo
  labels:
    basalt.sh/failure-policy: impatient
spec:
  minAvailable: 10
  tasks:
    - name: worker
      replicas: 10
      template:
        spec:
          containers:
            - name: main
              image: missing.example/trian:1
              resources:
                limits: {nvidia.com/gpu: 4}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: waiting
spec:
  minAvailable: 10
  tasks:
    - name: worker
      replicas: 10
      template:
        spec:
          containers:
            - name: main
              image: registry.example/train:1
              resources:
                limits: {nvidia.com/gpu: 4}
