# @package _global_
# 900 steps whatever the data's size.
augmentation: features # mirrors, turns and zooms the cached features
data:
  batch_size: 8
loss:
  jaccard_weight: 1.0
  jaccard: per_image
trainer:
  steps_per_epoch: 300
  max_epochs: 3
