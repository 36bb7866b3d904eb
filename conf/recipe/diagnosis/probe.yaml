# @package _global_
# 900 steps whatever the data's size.
balance: mixed
rare_boost: 0.75
replicas: # any above 0 pass through the encoder in every run
  holdout: 0
  test: 0
data:
  batch_size: 32
trainer:
  steps_per_epoch: 300
  max_epochs: 3
