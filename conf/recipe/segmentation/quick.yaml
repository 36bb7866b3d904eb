# @package _global_
# 1,400 steps whatever the data's size: about 10 minutes on two cores.
defaults:
  - default
  - _self_

data:
  size: 128
trainer:
  steps_per_epoch: 200
  max_epochs: 7
