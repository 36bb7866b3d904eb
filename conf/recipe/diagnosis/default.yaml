# @package _global_
# docs/diagnosis.md shows how these were chosen.
encoders:
  timm: convnext_tiny.fb_in22k_ft_in1k
augmentation: standard # none | standard | scenario_j
balance: mixed # none | weights | sampling | logits | mixed
rare_boost: 0.75
replicas: # views of an image that are averaged
  holdout: 8
  test: 8 # on other test sets, and in predict
data:
  size: 224
  batch_size: 32
optimizer:
  name: adamw
  lr: 1.0e-3
  encoder_lr_factor: 0.15
  weight_decay: 0.05
  schedule: cosine
trainer:
  max_epochs: 20
