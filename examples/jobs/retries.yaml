# A failed pod restarts the whole gang, at most twice. Exit code 2 means bad input, which no retry mends.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: retries
  annotations:
    basalt.sh/active-deadline: 1h
spec:
  maxRetry: 2
  policies:
    - {exitCode: 2, action: TerminateJob}
    - {events: [PodFailed, PodEvicted], action: RestartJob}
  tasks:
    - name: solver
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo solving']
              resources:
                requests: {cpu: 100m}
