# A Ray cluster that runs until the Job is deleted. Reach it at ray://cluster-head-svc:10001.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: cluster
spec:
  plugins:
    ray: []
    svc: [--disable-network-policy] # or only the job's own pods could reach the head
  tasks:
    - name: head
      replicas: 1
      template:
        metadata:
          annotations: {sim.basalt.sh/run-for: forever} # read only by the sandbox's simulated nodes
        spec:
          containers:
            - name: head
              image: rayproject/ray:2.40.0
              resources:
                requests: {cpu: 500m, memory: 2Gi}
    - name: worker
      replicas: 2
      template:
        metadata:
          annotations: {sim.basalt.sh/run-for: forever}
        spec:
          containers:
            - name: worker
              image: rayproject/ray:2.40.0
              resources:
                requests: {cpu: 500m, memory: 1Gi}
