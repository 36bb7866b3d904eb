# @package _global_
# Small enough for a laptop: a training takes seconds on the demo lesions.
defaults:
  - default
  - _self_

model:
  encoder: resnet18.tv_in1k
  width: 8
data:
  size: 96
optimizer:
  lr: 2.0e-3
  encoder_lr_factor: null
trainer:
  max_epochs: 5
