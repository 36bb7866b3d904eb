# @package _global_
# 1,350 steps whatever the data's size.
defaults:
  - default
  - _self_

replicas:
  holdout: 4
  test: 4
data:
  size: 160
model:
  frozen_stages: 2
  frozen_depthwise: true
optimizer:
  encoder_lr_factor: 0.3
trainer:
  steps_per_epoch: 450
  max_epochs: 3
