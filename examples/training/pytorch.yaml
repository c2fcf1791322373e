# The plugin sets MASTER_ADDR, MASTER_PORT, WORLD_SIZE and RANK, which is all that torch.distributed needs.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: all-reduce
spec:
  plugins:
    pytorch: [--port=29500]
  policies:
    - {events: [PodFailed, PodEvicted], action: RestartJob}
  tasks:
    - name: master
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: main
              image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
              command:
                - python
                - -c
                - |
                  import torch, torch.distributed as dist
                  dist.init_process_group("gloo")
                  total = torch.tensor([dist.get_rank()])
                  dist.all_reduce(total)
                  print("the ranks add up to", total.item())
              resources:
                requests: {cpu: 500m, memory: 1Gi}
    - name: worker
      replicas: 2
      template: *trainer
