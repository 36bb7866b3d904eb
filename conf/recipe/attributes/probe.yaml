# @package _global_
# 1,500 steps whatever the data's size.
replicas: 0 # any above 0 pass through the encoder in every run
data:
  batch_size: 8
trainer:
  steps_per_epoch: 500
  max_epochs: 3
