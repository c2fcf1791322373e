# A department of two teams. Each may borrow what the other leaves idle, up to the department's capability.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  capability: {cpu: 8}
  deserved: {cpu: 6}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: vision
spec:
  parent: research
  deserved: {cpu: 4}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: speech
spec:
  parent: research
  deserved: {cpu: 2}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: transcribe
spec:
  queue: speech
  tasks:
    - name: worker
      replicas: 3
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo transcribing']
              resources:
                requests: {cpu: 1}
