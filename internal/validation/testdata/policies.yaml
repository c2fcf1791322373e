- name: a policy with every field
  manifest: |
    kind: QueuePolicy
    spec:
      namespaceSelector: {matchLabels: {team: research}}
      maxPriority: 1000
      runTime: {default: 4h, max: 48h}
      perNamespace: {nvidia.com/gpu: 8, deviceclass/gpu.example.com: 2, memory.deviceclass/gpu.example.com: 80Gi}
      limits: [{nodeSelector: {nvidia.com/gpu.product: H100}, resources: {nvidia.com/gpu: 16}}]
      fairShare: {halfLife: 168h}

- name: a policy needs no spec
  manifest: "{kind: QueuePolicy}"

- name: a fault in each field of a policy
  manifest: |
    kind: QueuePolicy
    spec:
      namespaceSelector: {matchExpressions: [{key: team, operator: Is}]}
      runTime: {default: 2d, max: 0s}
      perNamespace: {cpu: -1}
      limits: [{nodeSelector: {"no spaces": x}, resources: {cpu: 1}}, {resources: {}}]
      fairShare: {halfLife: -1h}
  errors:
  - "spec.namespaceSelector.matchExpressions[0].operator: not a valid selector operator"
  - "spec.runTime.default: hours, minutes or seconds"
  - "spec.runTime.max: at least 1s"
  - "spec.perNamespace[cpu]: negative"
  - "spec.limits[0].nodeSelector: no spaces"
  - "spec.limits[1].resources: name what is limited"
  - "spec.fairShare.halfLife: at least 1s"

- name: limits that cannot be read, or would take hours to
  manifest: "{kind: QueuePolicy, spec: {limits: [{resources: {cpu: '1e-999999999', memory: lots}}]}}"
  errors: ["spec.limits[0].resources.cpu: write an amount", "spec.limits[0].resources.memory: write an amount"]

- name: a default above the ceiling
  manifest: "{kind: QueuePolicy, spec: {runTime: {default: 4h, max: 1h}}}"
  errors: ["spec.runTime.default: above the max of 1h"]

- name: a limit on a resource that no pod can ask for
  manifest: "{kind: QueuePolicy, spec: {limits: [{resources: {gpu: 1}}]}}"
  warnings: ['spec.limits[0].resources[gpu]: write "nvidia.com/gpu"']

- name: a policy cannot loosen its parent's
  among:
  - "{kind: Queue, metadata: {name: it}, spec: {parent: above}}"
  - "{kind: Queue, metadata: {name: above}}"
  - "{kind: QueuePolicy, metadata: {name: above}, spec: {maxPriority: 5, runTime: {max: 1h}, perNamespace: {cpu: 2}}}"
  manifest: "{kind: QueuePolicy, spec: {maxPriority: 6, runTime: {max: 2h}, perNamespace: {cpu: 3, memory: 1Gi}}}"
  warnings: ["spec.maxPriority: allows 5", "spec.runTime.max: allows 1h", "spec.perNamespace[cpu]: allows 2"]

- name: a deadline above the ceiling of the root
  among: ["{kind: QueuePolicy, metadata: {name: root}, spec: {runTime: {max: 1h}}}"]
  manifest: "{kind: Job, metadata: {annotations: {basalt.sh/active-deadline: 61m}}, spec: {tasks: [{name: w, replicas: 1, POD}]}}"
  errors: ['metadata.annotations[basalt.sh/active-deadline]: runTime.max of 1h in QueuePolicy "root"']

- name: a deadline at the ceiling
  among: ["{kind: QueuePolicy, metadata: {name: root}, spec: {runTime: {max: 1h}}}"]
  manifest: "{kind: Job, metadata: {annotations: {basalt.sh/active-deadline: 60m}}, spec: {tasks: [{name: w, replicas: 1, POD}]}}"

- name: a flow's deadline above the ceiling
  among:
  - "{kind: QueuePolicy, metadata: {name: short}, spec: {runTime: {max: 1h}}}"
  - "{kind: JobTemplate, metadata: {name: a}, spec: {tasks: [{name: w, replicas: 1, POD}]}}"
  manifest: "{kind: JobFlow, metadata: {annotations: {basalt.sh/active-deadline: 2h}}, spec: {flows: [{name: a, patch: {jobSpec: {queue: short}}}]}}"
  errors: ["spec.flows[0]: runTime.max of 1h"]

- name: limits on node groups
  manifest: |
    kind: Queue
    metadata: {annotations: {volcano.sh/nodegroup-resource-limits: '{"a": {"cpu": "4", "nvidia.com/gpu": 2}}'}}

- name: limits on node groups that are no JSON
  manifest: "{kind: Queue, metadata: {annotations: {volcano.sh/nodegroup-resource-limits: 'a=4'}}}"
  errors: ["metadata.annotations[volcano.sh/nodegroup-resource-limits]: write a JSON object"]

- name: limits on node groups that would take hours to read
  manifest: |
    kind: Queue
    metadata: {annotations: {volcano.sh/nodegroup-resource-limits: '{"a": {"cpu": "1e-999999999"}}'}}
  errors: ["metadata.annotations[volcano.sh/nodegroup-resource-limits][a][cpu]: write an amount"]

- name: virtual GPUs in a Job
  manifest: |
    kind: Job
    spec:
      tasks: [{name: w, replicas: 1, template: {spec: {containers: [{name: main, image: app, resources: {limits: {volcano.sh/vgpu-number: 1}}}]}}}]
  errors: ["spec.tasks[0].template.spec.containers[0].resources.limits[volcano.sh/vgpu-number]: Dynamic Resource Allocation"]

- name: virtual GPUs in a PodGroup
  manifest: "{kind: PodGroup, spec: {minResources: {volcano.sh/vgpu-memory: 1000}}}"
  errors: ["spec.minResources[volcano.sh/vgpu-memory]: Dynamic Resource Allocation"]

- name: virtual GPUs in a queue
  manifest: "{kind: Queue, spec: {capability: {volcano.sh/vgpu-cores: 100}}}"
  warnings: ["spec.capability[volcano.sh/vgpu-cores]: Dynamic Resource Allocation"]
