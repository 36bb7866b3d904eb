# @package _global_
# The paper's training at 256x192, about the size that a classifier sees, and with the class.
defaults:
  - paper
  - _self_

model:
  use_class: true
  downsamplings: 3
data:
  size: 256
  height: null
  mask_size: 256
  superpixels: 500
  batch_size: 8
trainer:
  steps_per_epoch: 1000
  max_epochs: 40
