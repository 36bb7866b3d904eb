# @package _global_
# A minute or so on the demo lesions, whose images are small.
defaults:
  - default
  - _self_

encoders:
  pooled: resnet18.tv_in1k
model:
  patch_size: 32
data:
  size: 128
optimizer:
  encoder_lr_factor: 0.3
trainer:
  steps_per_epoch: 40
  max_epochs: 5
