# Five steps: fetch, then clean, then train and baseline side by side, then report.
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata:
  name: pipeline
spec:
  jobRetainPolicy: delete
  flows:
    - name: fetch
    - name: clean
      dependsOn: {targets: [fetch]}
    - name: train
      dependsOn: {targets: [clean]}
      # The patch names only what differs from the template.
      patch:
        jobSpec:
          tasks:
            - name: worker
              replicas: 2
              template:
                spec:
                  containers:
                    - name: main
                      env: [{name: EPOCHS, value: "20"}]
    - name: baseline
      dependsOn: {targets: [clean]}
    - name: report
      dependsOn: {targets: [train, baseline]}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: fetch
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo fetching']
              resources:
                requests: {cpu: 100m}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: clean
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo cleaning']
              resources:
                requests: {cpu: 100m}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: train
spec:
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo training for $EPOCHS epochs']
              env: [{name: EPOCHS, value: "5"}]
              resources:
                requests: {cpu: 100m}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: baseline
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo fitting a baseline']
              resources:
                requests: {cpu: 100m}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: report
spec:
  tasks:
    - name: main
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'echo comparing']
              resources:
                requests: {cpu: 100m}
