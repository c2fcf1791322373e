- name: a plain job draws nothing
  manifest: "{kind: Job, spec: {maxRetry: 0, tasks: [{replicas: 1, POD}]}}"

- name: a job without tasks
  manifest: "{kind: Job, spec: {tasks: []}}"
  errors: ["spec.tasks: add at least one task"]

- name: every fault of shape at once
  manifest: |
    kind: Job
    spec:
      minAvailable: 5
      ttlSecondsAfterFinished: -1
      tasks:
      - {name: a, replicas: 1, minAvailable: 2, POD}
      - {name: a, replicas: 1, replica: 2, POD}
  errors:
  - "spec.minAvailable: more than the 2 replicas"
  - "spec.ttlSecondsAfterFinished: greater than or equal to 0"
  - "spec.tasks[0].minAvailable: more than the task's 1 replicas"
  - "spec.tasks[1].name: Duplicate"
  - 'spec.tasks[1].replica: did you mean "replicas"'

- name: a given name can clash with a default one
  manifest: "{kind: Job, spec: {tasks: [{name: default1, replicas: 1, POD}, {replicas: 1, POD}]}}"
  errors: ["spec.tasks[1].name: Duplicate"]

- name: replicas cannot wrap round
  manifest: "{kind: Job, spec: {tasks: [{replicas: 2147483647, POD}, {replicas: 2147483647, POD}, {replicas: 3, POD}]}}"
  errors: ["spec.tasks: the limit is 100000"]

- name: ten thousand pods pass with their hosts and keys
  manifest: "{kind: Job, spec: {plugins: {svc: [--inject-hosts-env=false], ssh: []}, tasks: [{name: worker, replicas: 10000, POD}]}}"

- name: host lists that outgrow a variable or an object
  manifest: "{kind: Job, metadata: {name: a-rather-long-name-for-a-job}, spec: {plugins: {svc: [], ssh: []}, tasks: [{name: worker, replicas: 10000, POD}]}}"
  errors: ["spec.plugins[svc]: ConfigMap", "spec.plugins[ssh]: Secret"]
  warnings: ["spec.plugins[svc]: --inject-hosts-env=false"]

- name: a pod name of 63 characters fits
  manifest: "{kind: Job, metadata: {name: abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcdefghi}, spec: {tasks: [{name: w, replicas: 10, POD}]}}"

- name: the highest index makes the longest pod name
  manifest: "{kind: Job, metadata: {name: abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcdefghi}, spec: {tasks: [{name: w, replicas: 11, POD}]}}"
  errors: ['metadata.name: -w-10" would be over 63 characters long; shorten this name or the task''s by 1']

- name: generateName adds five characters
  manifest: "{kind: Job, metadata: {generateName: abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcd-}, spec: {tasks: [{name: w, replicas: 1, POD}]}}"
  errors: ["metadata.name: by 1"]

- name: dots are fine without a Service
  manifest: "{kind: Job, metadata: {name: v1.2}, spec: {plugins: {ssh: []}, tasks: [{replicas: 1, POD}]}}"

- name: dots cannot be in the Service that a plugin implies
  manifest: "{kind: Job, metadata: {name: v1.2}, spec: {plugins: {pytorch: []}, tasks: [{name: master, replicas: 1, POD}]}}"
  errors: ["metadata.name: cannot hold dots"]

- name: a leading digit depends on the cluster
  manifest: "{kind: Job, metadata: {name: 7b}, spec: {plugins: {svc: []}, tasks: [{replicas: 1, POD}]}}"
  warnings: ["metadata.name: must start with a letter"]

- name: the Service of a Ray head is longer than its pod
  manifest: |
    kind: Job
    metadata: {name: abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcde}
    spec: {plugins: {ray: [--headContainer=main]}, tasks: [{name: head, replicas: 1, POD}]}
  errors: ["metadata.name: -head-svc"]

- name: a queue's name becomes a label
  manifest: "{kind: Job, spec: {queue: abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcdefghi-abcd, tasks: [{replicas: 1, POD}]}}"
  errors: ["spec.queue: label"]

- name: dependencies
  manifest: |
    kind: Job
    spec:
      tasks:
      - {name: a, replicas: 1, dependsOn: {name: [b]}, POD}
      - {name: b, replicas: 1, dependsOn: {name: [c, ghost], iteration: some}, POD}
      - {name: c, replicas: 1, dependsOn: {name: [a]}, POD}
      - {name: d, replicas: 1, dependsOn: {name: [d]}, POD}
  errors:
  - "spec.tasks[0].dependsOn: a -> b -> c -> a"
  - "spec.tasks[3].dependsOn: d -> d"
  - "spec.tasks[1].dependsOn.name[1]: no task of this name"
  warnings: ["spec.tasks[1].dependsOn.iteration: is ignored"]

- name: lifecycle policies
  manifest: |
    kind: Job
    spec:
      policies:
      - {action: AbortJob}
      - {action: AbortJob, event: PodFailed, exitCode: 1}
      - {action: AbortJob, exitCode: 0}
      - {action: Explode, exitCode: 2}
      - {action: AbortJob, exitCode: 2}
      - {action: AbortJob, events: [PodRunning, PodFailed], timeout: -1s}
      - {action: AbortJob, events: [PodPending, JobUpdated]}
      tasks:
      - {replicas: 1, policies: [{event: "*", action: RestartJob}, {event: Unknown, action: AbortJob}], POD}
  errors:
  - "spec.policies[0]: set event, events or exitCode"
  - "spec.policies[1]: both an event and an exitCode"
  - "spec.policies[2].exitCode: TaskCompleted"
  - "spec.policies[3].action: RestartJob"
  - "spec.policies[4].exitCode: Duplicate"
  - "spec.policies[5].events[0]: Unsupported"
  - "spec.policies[5].events[1]: Duplicate"
  - "spec.policies[5].timeout: negative"
  - "spec.tasks[0].policies: covers every event"
  warnings:
  - "spec.policies[6].events[0]: without a timeout"
  - "spec.policies[6].events[1]: never raised"
  - "spec.tasks[0].policies[1].event: move it"

- name: values that would stop the services from listing Jobs
  manifest: |
    kind: Job
    spec:
      runningEstimate: 99999999999h
      minAvailable: 2
      policies: [{event: PodPending, action: AbortJob, timeout: 5 minutes}]
      tasks: [{replicas: 1, template: {spec: {containers: [{name: main, image: app, resources: {requests: {cpu: "1e-999999999"}}}]}}}]
  errors:
  - "spec.runningEstimate: with its unit"
  - "spec.policies[0].timeout: with its unit"
  - "spec.tasks[0].template.spec.containers[0].resources.requests.cpu: write an amount"
  - "spec.minAvailable: more than"

- name: an amount whose sum no PodGroup could hold
  manifest: "{kind: Job, spec: {tasks: [{replicas: 1000, template: {spec: {containers: [{name: main, image: app, resources: {limits: {cpu: '1e99'}}}]}}}]}}"
  errors: ["spec.tasks[0].template.spec.containers[0].resources.limits[cpu]: too large"]

- name: a value of the wrong type
  manifest: "{kind: Job, spec: {tasks: [{replicas: two, POD}]}}"
  errors: ["spec.tasks[0].replicas: integer"]

- name: retries that nothing uses, and a task that cannot end
  manifest: |
    kind: Job
    spec:
      maxRetry: 6
      minSuccess: 3
      tasks:
      - {replicas: 1, maxRetry: 5, template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}
      - {replicas: 1, template: {spec: {restartPolicy: Always, containers: [{name: main, image: app}]}}}
  warnings:
  - "spec.maxRetry: never used"
  - "spec.minSuccess: cannot complete"
  - "spec.tasks[0].maxRetry: never used"
  - "spec.tasks[1].template.spec.restartPolicy: Always"

- name: retries that a task's policy uses
  manifest: "{kind: Job, spec: {maxRetry: 6, tasks: [{replicas: 1, policies: [{event: PodFailed, action: RestartPod}], POD}]}}"

- name: volumes
  manifest: |
    kind: Job
    spec:
      volumes:
      - {mountPath: /a}
      - {mountPath: /a, volumeClaimName: Not_A_Name}
      - {mountPath: /b, volumeClaimName: data, volumeClaim: {}}
      - {mountPath: /c, volumeClaim: {}}
      - {mountPath: /taken-over, volumeClaimName: it-pvc-a1b2c3d4e5f6, volumeClaim: {}}
      tasks:
      - replicas: 1
        template: {spec: {volumes: [{name: own}], containers: [{name: main, image: app, volumeMounts: [{name: own, mountPath: /c}]}]}}
  errors:
  - "spec.volumes[0]: set volumeClaimName"
  - "spec.volumes[1].mountPath: Duplicate"
  - "spec.volumes[1].volumeClaimName: RFC 1123"
  - "spec.volumes[2]: remove one"
  - "spec.volumes[3].volumeClaim.accessModes: Required"
  - "spec.volumes[3].volumeClaim.resources.requests.storage: Required"
  - "spec.tasks[0].template.spec.containers[0].volumeMounts[0].mountPath: one of the job's volumes"

- name: plugins
  manifest: |
    kind: Job
    spec:
      plugins:
        mpi: [--port=http, --slots=4]
        ssh: [--ssh-private-key=SECRET, stray]
        hcclrank: []
        horovod: []
        ray: []
      tasks: [{name: worker, replicas: 1, POD}]
  errors:
  - "spec.plugins: horovod"
  - "spec.plugins[mpi][0]: --port takes a port number"
  - "spec.plugins[mpi]: --master=TASK"
  - "spec.plugins[ray]: --head=TASK"
  warnings:
  - 'spec.plugins[mpi][1]: "--slots" is ignored'
  - "spec.plugins[ssh][1]: is ignored"
  - "spec.plugins[ssh]: unless both"
  - "spec.plugins[hcclrank]: is ignored"
  - "spec.plugins[ray]: --workerContainer"

- name: faults of a topology
  manifest: |
    kind: Job
    spec:
      networkTopology: {highestTierAllowed: 1, highestTierName: rack}
      tasks:
      - {replicas: 3, topologyPolicy: single-numa-node, partitionPolicy: {totalPartitions: 2, partitionSize: 2, networkTopology: {mode: hard}}, POD}
      - {replicas: 2, minAvailable: 2, partitionPolicy: {totalPartitions: 1, partitionSize: 2, minPartitions: 2, networkTopology: {highestTierAllowed: 2}}, POD}
  errors:
  - "spec.networkTopology: remove one"
  - "spec.tasks[0].replicas: which is 4"
  - "spec.tasks[0].topologyPolicy: NUMA"
  - "spec.tasks[1].partitionPolicy.minPartitions: lower it"
  warnings:
  - "spec.tasks[0].partitionPolicy.networkTopology: names no tier"
  - "spec.tasks[1].partitionPolicy.networkTopology.highestTierAllowed: within tier 1"

- name: a hard topology with partitions is accepted
  manifest: |
    kind: Job
    spec:
      networkTopology: {highestTierName: block}
      tasks:
      - {replicas: 4, partitionPolicy: {totalPartitions: 2, partitionSize: 2, minPartitions: 1, networkTopology: {highestTierAllowed: 1}}, POD}

- name: a soft topology has no highest tier
  manifest: "{kind: Job, spec: {networkTopology: {mode: soft, highestTierAllowed: 1}, tasks: [{replicas: 1, topologyPolicy: best-effort, POD}]}}"
  warnings: ["spec.networkTopology: set mode: hard", "spec.tasks[0].topologyPolicy: is ignored"]

- name: the pods of a Job do not choose their gang
  manifest: |
    kind: Job
    spec:
      tasks:
      - replicas: 1
        template:
          metadata: {annotations: {volcano.sh/network-topology-mode: hard}}
          spec: {schedulingGroup: {podGroupName: other}, containers: [{name: main, image: app}]}
  warnings:
  - "spec.tasks[0].template.metadata.annotations[volcano.sh/network-topology-mode]: set the Job's networkTopology"
  - "spec.tasks[0].template.spec.schedulingGroup: is ignored"

- name: settings
  manifest: |
    kind: Job
    metadata:
      annotations: {basalt.sh/active-deadline: "3600", basalt.sh/suspend: "yes", basalt.sh/suspended: "true", basalt.sh/failure-policy: a, volcano.sh/sla-waiting-time: 1h}
    spec: {schedulerName: default-scheduler, tasks: [{replicas: 1, POD}]}
  errors: ["metadata.annotations[basalt.sh/active-deadline]: with its unit", 'metadata.annotations[basalt.sh/suspend]: write "true"']
  warnings:
  - 'metadata.annotations: "basalt.sh/suspended" is ignored'
  - "metadata.annotations[basalt.sh/failure-policy]: make it a label"
  - "spec.schedulerName: not placed as a gang"

- name: a waiting time that cannot be used
  manifest: |
    kind: Job
    metadata:
      annotations: {volcano.sh/sla-waiting-time: "3600", sla-waiting-time: -1h}
    spec: {tasks: [{replicas: 1, POD}]}
  warnings:
  - "metadata.annotations[volcano.sh/sla-waiting-time]: with its unit"
  - "metadata.annotations[sla-waiting-time]: above zero"

- name: what a cluster may allow is left to the cluster
  manifest: |
    kind: Job
    spec:
      plugins: {ssh: []}
      tasks:
      - replicas: 1
        template:
          spec:
            hostPID: true
            containers:
            - name: main
              image: app
              securityContext: {privileged: true, procMount: Unmasked}
              env: [{name: "1st.value:x", value: y1}]
              volumeMounts: [{name: it-ssh, mountPath: /keys}]

- name: what no cluster allows is refused
  manifest: |
    kind: Job
    spec:
      tasks:
      - {replicas: 1}
      - replicas: 1
        template:
          metadata: {labels: {app: "a b"}, annotations: {basalt.sh/evicted-for: preemption}}
          spec:
            restartPolicy: Sometimes
            initContainers: [{name: main}]
            containers:
            - name: main
              image: app
              ports: [{containerPort: 70000}]
              resources: {requests: {cpu: 2, memory: -1}, limits: {cpu: 1}}
              volumeMounts: [{name: ghost, mountPath: /a}]
  errors:
  - "spec.tasks[0].template.spec.containers: at least one"
  - "spec.tasks[1].template.metadata.labels: a b"
  - "spec.tasks[1].template.metadata.annotations[basalt.sh/evicted-for]: written by Basalt"
  - "spec.tasks[1].template.spec.restartPolicy: Unsupported"
  - "spec.tasks[1].template.spec.initContainers[0].image: Required"
  - "spec.tasks[1].template.spec.containers[0].name: Duplicate"
  - "spec.tasks[1].template.spec.containers[0].ports[0].containerPort: 65535"
  - "spec.tasks[1].template.spec.containers[0].resources.requests[cpu]: above the limit"
  - "spec.tasks[1].template.spec.containers[0].resources.requests[memory]: negative"
  - "spec.tasks[1].template.spec.containers[0].volumeMounts[0].name: no volume"

- name: another API's Job
  manifest: "{apiVersion: batch/v1, kind: Job}"
  errors: ["apiVersion: batch.volcano.sh/v1alpha1"]
