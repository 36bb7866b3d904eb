# @package _global_
# For a machine without a GPU.
defaults:
  - default
  - _self_

encoders:
  pooled: resnet18.tv_in1k
data:
  size: 256
optimizer:
  encoder_lr_factor: 0.3
trainer:
  steps_per_epoch: 100
  max_epochs: 10
