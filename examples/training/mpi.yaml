# The plugin gives every pod an SSH key and the launcher MPI_HOST. Bring an image with Open MPI and sshd.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ranks
spec:
  plugins:
    mpi: [--master=launcher]
  tasks:
    - name: launcher
      replicas: 1
      dependsOn:
        name: [worker]
      policies:
        - {event: TaskCompleted, action: CompleteJob}
      template:
        spec:
          containers:
            - name: main
              image: registry.example/openmpi:5
              command: [sh, -c, 'mpirun --allow-run-as-root --host "$MPI_HOST" hostname']
              resources:
                requests: {cpu: 100m}
    - name: worker
      replicas: 2
      template:
        metadata:
          annotations: {sim.basalt.sh/run-for: forever} # read only by the sandbox's simulated nodes
        spec:
          containers:
            - name: main
              image: registry.example/openmpi:5
              command: [sh, -c, 'mkdir -p /run/sshd && exec /usr/sbin/sshd -D']
              readinessProbe:
                tcpSocket: {port: 22}
              resources:
                requests: {cpu: 500m}
