# A queue that never uses more than 2 CPUs, so this job's pods run two at a time.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: interns
spec:
  capability: {cpu: 2}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep
spec:
  queue: interns
  minAvailable: 1
  minSuccess: 4
  tasks:
    - name: trial
      replicas: 4
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo trying']
              resources:
                requests: {cpu: 1}
