# One Job each night at 02:30 in Tokyo. A run waits up to an hour for the previous one to end.
apiVersion: batch.volcano.sh/v1alpha1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "30 2 * * *"
  timeZone: Asia/Tokyo
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    metadata:
      labels: {team: search}
    spec:
      maxRetry: 0
      tasks:
        - name: index
          replicas: 2
          template:
            spec:
              containers:
                - name: main
                  image: busybox:1.37
                  command: [sh, -c, 'echo indexing']
                  resources:
                    requests: {cpu: 100m}
