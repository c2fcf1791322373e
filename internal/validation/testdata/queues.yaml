- name: a queue needs no spec
  manifest: "{kind: Queue}"

- name: a weight of 0 means the default
  manifest: "{kind: Queue, spec: {weight: 0}}"

- name: a queue's own amounts
  manifest: "{kind: Queue, spec: {capability: {cpu: 2, pods: -1}, deserved: {cpu: 3}, guarantee: {resource: {cpu: 4, memory: 1Gi}}}}"
  errors:
  - "spec.capability[pods]: negative"
  - "spec.deserved[cpu]: above the queue's capability of 2"
  - "spec.guarantee.resource[cpu]: above the queue's deserved of 3"
  - "spec.deserved[memory]: at least 1Gi"

- name: fields of a queue that are not implemented
  manifest: |
    kind: Queue
    spec:
      type: kube
      dequeueStrategy: fifo
      extendClusters: [{name: other}]
      affinity:
        nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [a]}
        nodeGroupAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [b]}
  errors: ["spec.affinity.nodeGroupAffinity.requiredDuringSchedulingIgnoredDuringExecution: node affinity"]
  warnings:
  - "spec.type: ignored"
  - "spec.dequeueStrategy: ignored"
  - "spec.extendClusters: ignored"
  - "spec.affinity.nodeGroupAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution: ignored"

- name: its own parent
  manifest: "{kind: Queue, spec: {parent: it}}"
  errors: ["spec.parent: it -> it"]

- name: a cycle of parents
  among: ["{kind: Queue, metadata: {name: a}, spec: {parent: b}}", "{kind: Queue, metadata: {name: b}, spec: {parent: it}}"]
  manifest: "{kind: Queue, spec: {parent: a}}"
  errors: ["spec.parent: it -> a -> b -> it"]

- name: a loop further up is not this queue's fault
  among: ["{kind: Queue, metadata: {name: a}, spec: {parent: b}}", "{kind: Queue, metadata: {name: b}, spec: {parent: a}}"]
  manifest: "{kind: Queue, spec: {parent: a}}"

- name: a child among its ancestors and siblings
  among:
  - "{kind: Queue, metadata: {name: top}, spec: {capability: {cpu: 8}}}"
  - "{kind: Queue, metadata: {name: middle}, spec: {parent: top, deserved: {cpu: 4}, guarantee: {resource: {cpu: 2}}}}"
  - "{kind: Queue, metadata: {name: sibling}, spec: {parent: middle, deserved: {cpu: 2}, guarantee: {resource: {cpu: 2}}}}"
  manifest: "{kind: Queue, spec: {parent: middle, capability: {cpu: 9}, deserved: {cpu: 3}, guarantee: {resource: {cpu: 1}}}}"
  errors:
  - "spec.capability[cpu]: of queue top"
  - "spec.deserved[cpu]: would have 5 together, and it has 4"
  - "spec.guarantee.resource[cpu]: would have 3 together, and it has 2"

- name: a parent that comes after its children
  among:
  - "{kind: Queue, metadata: {name: child}, spec: {parent: it, deserved: {cpu: 3}}}"
  - "{kind: Queue, metadata: {name: grandchild}, spec: {parent: child, capability: {cpu: 5}}}"
  manifest: "{kind: Queue, spec: {capability: {cpu: 4}, deserved: {cpu: 2}}}"
  errors: ["spec.capability[cpu]: of queue grandchild", "spec.deserved[cpu]: raise this"]

- name: hierarchy annotations
  among: ["{kind: Queue, metadata: {name: leaf, annotations: {volcano.sh/hierarchy: root/eng/prod, volcano.sh/hierarchy-weights: 1/2/3}}}"]
  manifest: "{kind: Queue, metadata: {annotations: {volcano.sh/hierarchy: eng, volcano.sh/hierarchy-weights: 1/0}}}"
  errors:
  - "metadata.annotations[volcano.sh/hierarchy]: queue leaf"
  - "metadata.annotations[volcano.sh/hierarchy-weights]: one weight for each part"
  - "metadata.annotations[volcano.sh/hierarchy-weights]: above zero"

- name: a Job in the root queue
  manifest: "{kind: Job, spec: {queue: root, tasks: [{replicas: 1, POD}]}}"
  errors: ["spec.queue: root queue takes no work"]

- name: a Job in a queue with children
  among: ["{kind: Queue, metadata: {name: leaf}, spec: {parent: team}}"]
  manifest: "{kind: Job, spec: {queue: team, tasks: [{replicas: 1, POD}]}}"
  errors: ['spec.queue: such as "leaf"']

- name: a PodGroup
  manifest: |
    kind: PodGroup
    spec:
      minTaskMember: {worker: -1}
      minResources: {cpu: -1}
      networkTopology: {mode: soft}
      subGroupPolicy: [{name: a, networkTopology: {}}]
  errors: ["spec.minTaskMember[worker]: negative", "spec.minResources[cpu]: negative", "spec.subGroupPolicy[0].networkTopology: cannot honour"]
  warnings: ["spec.networkTopology: ignored", "spec.subGroupPolicy: ignored"]
