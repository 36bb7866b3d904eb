# @package _global_
# 1,600 steps whatever the data's size.
defaults:
  - default
  - _self_

augmentation: wide
data:
  size: 128
model:
  frozen_depthwise: true
trainer:
  steps_per_epoch: 400
  max_epochs: 4
