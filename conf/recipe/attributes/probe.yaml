# @package _global_
# 1,500 steps whatever the data's size.
replicas: 0 # any above 0 pass through the encoder in every run
thresholds: validation
data:
  batch_size: 8
  superpixels: 0
loss:
  jaccard_weight: 0.1
  rare_weight: 0.5
trainer:
  steps_per_epoch: 500
  max_epochs: 3
