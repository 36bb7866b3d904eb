# @package _global_
# RECOD Titans' Task 3. The weight decay and the limit on epochs are those of their code.
encoders:
  timm: inception_v4.tf_in1k
sizes:
  inception_v4: 299
  timm: 299
augmentation: scenario_j
balance: weights
replicas:
  holdout: 32
  test: 128
data:
  size: ${oc.select:sizes.${model.name},224}
  batch_size: 32
optimizer:
  name: sgd
  lr: 1.0e-3
  momentum: 0.9
  weight_decay: 1.0e-3
  schedule: plateau
trainer:
  max_epochs: 200
  patience: 22
