# The clients are created once the server is ready, and room is held for them from the start.
# The server never exits, so the clients' success ends the job.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: load-test
spec:
  plugins:
    svc: []
  tasks:
    - name: server
      replicas: 1
      template:
        metadata:
          annotations: {sim.basalt.sh/run-for: forever} # read only by the sandbox's simulated nodes
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo ok > /tmp/index.html && exec httpd -f -p 8080 -h /tmp']
              readinessProbe:
                tcpSocket: {port: 8080}
              resources:
                requests: {cpu: 100m}
    - name: client
      replicas: 2
      dependsOn:
        name: [server]
      policies:
        - {event: TaskCompleted, action: CompleteJob}
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'until wget -qO- http://$VC_SERVER_HOSTS:8080; do sleep 1; done']
              resources:
                requests: {cpu: 100m}
