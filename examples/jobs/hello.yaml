# Three pods that start together or not at all. Each prints its index and ends.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: hello
spec:
  plugins:
    env: []
  tasks:
    - name: greeter
      replicas: 3
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo hello from pod $VC_TASK_INDEX']
              resources:
                requests: {cpu: 100m}
