# @package _global_
# Less is More, as its text describes it.
augmentation: paper
validation: closest
model:
  presence: false
selection:
  equal_steps: false
data:
  batch_size: 8
loss:
  jaccard_weight: 8.0
  jaccard: log_pooled
optimizer:
  name: adam
  lr: 3.0e-3
  weight_decay: 0.0
  schedule: constant
trainer:
  max_epochs: 100
