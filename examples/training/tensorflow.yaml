# The plugin sets TF_CONFIG from the tasks named chief, worker, ps and evaluator.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: mirrored
spec:
  plugins:
    tensorflow: []
  policies:
    - {events: [PodFailed, PodEvicted], action: RestartJob}
  tasks:
    - name: chief
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: main
              image: tensorflow/tensorflow:2.18.0
              command:
                - python
                - -c
                - |
                  import tensorflow as tf
                  strategy = tf.distribute.MultiWorkerMirroredStrategy()
                  print(strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), axis=None))
              resources:
                requests: {cpu: 500m, memory: 1Gi}
    - name: worker
      replicas: 2
      template: *trainer
