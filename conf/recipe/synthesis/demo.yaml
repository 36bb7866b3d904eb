# @package _global_
# 64x48, and without VGG, which would take most of the time: a few minutes on two cores.
defaults:
  - default
  - _self_

model:
  width: 16
  downsamplings: 2
  blocks: 3
data:
  size: 64
  superpixels: 60
  batch_size: 4
loss:
  vgg_weight: 0.0
  pixel_weight: 50.0
optimizer:
  lr: 1.0e-3
trainer:
  steps_per_epoch: 250
  max_epochs: 4
