# @package _global_
# 900 steps whatever the data's size, for a machine without a GPU.
defaults:
  - default
  - _self_

batch_sizes:
  pooled: 6
augmentation: flips
data:
  size: 256
model:
  max_stride: 16
  frozen_stages: 1
  frozen_depthwise: true
optimizer:
  encoder_lr_factor: 0.15
trainer:
  steps_per_epoch: 450
  max_epochs: 2
