# @package _global_
# docs/recipes.md shows how these were chosen.
encoders:
  linknet: convnext_tiny.fb_in22k_ft_in1k
  deeplab: convnext_tiny.fb_in22k_ft_in1k
augmentation: standard
data:
  batch_size: 8
loss:
  jaccard_weight: 1.0
  jaccard: per_image
optimizer:
  name: adamw
  lr: 3.0e-3
  encoder_lr_factor: 0.07
  weight_decay: 0.01
  schedule: cosine
trainer:
  max_epochs: 40
