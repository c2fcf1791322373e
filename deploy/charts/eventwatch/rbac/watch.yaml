# eventwatch only reads. Both Event APIs serve the same objects, so the core one is enough.
cluster:
  - {apiGroups: [""], resources: [events, pods], verbs: [list, watch]}
