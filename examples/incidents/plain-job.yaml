# A plain batch/v1 Job whose image does not exist. Kubernetes alone would wait for it for ever.
# With the label, it ends as Failed after 10 seconds, with the reason image.not-found.
apiVersion: basalt.sh/v1alpha1
kind: FailurePolicy
metadata:
  name: impatient
spec:
  rules:
    - {cause: image.not-found, timeout: 10s, action: Fail}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: typo
  labels:
    basalt.sh/failure-policy: impatient
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: missing.example/render:1.0
