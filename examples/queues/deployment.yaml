# Any workload can be a gang in a queue: name the scheduler and annotate it.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: serving
spec:
  weight: 4
  reclaimable: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shards
  annotations:
    scheduling.volcano.sh/group-min-member: "2"
spec:
  replicas: 2
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels: {app: shards}
      annotations:
        scheduling.volcano.sh/queue-name: serving
        sim.basalt.sh/run-for: forever # read only by the sandbox's simulated nodes
    spec:
      schedulerName: basalt
      containers:
        - name: main
          image: busybox:1.37
          command: [httpd, -f, -p, "8080"]
          resources:
            requests: {cpu: 100m}
