# @package _global_
# RECOD Titans' Task 1. The paper names no batch size and no augmentation for it.
augmentation: none
validation: closest
model:
  presence: false
selection:
  equal_steps: false
data:
  batch_size: 8
loss:
  jaccard_weight: 1.0
  jaccard: log_pooled
optimizer:
  name: adam
  lr: 1.0e-4
  weight_decay: 0.0
  schedule: cyclic
trainer:
  max_epochs: 100
  patience: 20
