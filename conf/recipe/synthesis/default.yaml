# @package _global_
# 256x192, about the size that a classifier sees, with the class and two aids to a short training.
defaults:
  - paper
  - _self_

model:
  upsampling: resize
  use_class: true
  downsamplings: 3
data:
  size: 256
  height: null
  mask_size: 256
  superpixels: 500
  batch_size: 8
loss:
  pixel_weight: 10.0
trainer:
  steps_per_epoch: 1000
  max_epochs: 40
