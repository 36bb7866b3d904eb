# @package _global_
augmentation: standard
data:
  batch_size: 8
loss:
  jaccard_weight: 1.0
  jaccard: per_image
optimizer:
  name: adamw
  lr: 1.0e-3
  weight_decay: 0.01
  schedule: cosine
trainer:
  max_epochs: 40
