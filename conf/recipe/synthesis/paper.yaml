# @package _global_
# RECOD Titans' generator: 100 epochs at the full rate, and 100 in which it falls to zero.
model:
  upsampling: transposed
  use_class: false
data:
  size: 1024
  height: 512
  mask_size: 1024
  batch_size: 2
optimizer:
  name: adam
  lr: 2.0e-4
  momentum: 0.5
  weight_decay: 0.0
  schedule: linear
trainer:
  max_epochs: 200
