# @package _global_
# A minute or so on the demo lesions, whose images are small.
defaults:
  - quick
  - _self_

model:
  patch_size: 32
data:
  size: 128
trainer:
  steps_per_epoch: 40
  max_epochs: 5
