# @package _global_
# Small enough for a laptop: a training takes seconds on the demo lesions.
defaults:
  - default
  - _self_

rare_boost: 0.0
model:
  encoder: resnet18.tv_in1k
replicas:
  holdout: 4
  test: 4
data:
  size: 64
  batch_size: 16
optimizer:
  lr: 2.0e-3
  encoder_lr_factor: 0.5
trainer:
  steps_per_epoch: 20
  max_epochs: 5
