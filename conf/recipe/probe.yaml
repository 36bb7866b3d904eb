# @package _global_
# What the probes of all tasks share, so that they share their features too. See docs/training.md.
model:
  probe: true
  encoder: vit_small_patch14_reg4_dinov2.lvd142m
augmentation: none # standard caches model.views of each training image
data:
  size: 224
optimizer:
  name: adamw
  lr: 5.0e-3
  weight_decay: 0.05
  schedule: cosine
