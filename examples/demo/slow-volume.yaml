# The claim binds after 10 s. Until then the pod cannot be scheduled, and the Job
# shows the incident volume.claim-unbound. Then it runs, with no retry spent.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: slow
provisioner: sim.basalt.sh/provisioner
parameters:
  delay: 10s
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dataset
spec:
  storageClassName: slow
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: preprocess
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              image: registry.example/preprocess:1
              volumeMounts:
                - {name: dataset, mountPath: /data}
          volumes:
            - name: dataset
              persistentVolumeClaim: {claimName: dataset}
