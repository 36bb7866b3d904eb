# @package _global_
# 4,000 steps at 128x96: minutes on a GPU.
defaults:
  - default
  - _self_

model:
  width: 48
  blocks: 6
data:
  size: 128
  superpixels: 200
  batch_size: 16
optimizer:
  lr: 4.0e-4
trainer:
  steps_per_epoch: 500
  max_epochs: 8
