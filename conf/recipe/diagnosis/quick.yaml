# @package _global_
# 1,700 steps whatever the data's size.
defaults:
  - default
  - _self_

rare_boost: 0.5
replicas:
  holdout: 4
  test: 4
data:
  size: 160
  batch_size: 16
model:
  frozen_stages: 1
  frozen_depthwise: true
optimizer:
  encoder_lr_factor: 0.2
trainer:
  steps_per_epoch: 850
  max_epochs: 2
