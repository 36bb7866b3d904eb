# @package _global_
# RECOD Titans' training, made for model=patches. The rate falls to a tenth after epoch 12 of 30.
encoders:
  pooled: inception_v4.tf_in1k
  patches: inception_v4.tf_in1k
batch_sizes:
  pooled: 16
  patches: 16
augmentation: none
replicas: 16
optimizer:
  name: sgd
  lr: 1.0e-3
  momentum: 0.9
  weight_decay: 0.0
  schedule: step
trainer:
  steps_per_epoch: 750
  max_epochs: 30
