# @package _global_
# docs/results.md shows how these were chosen.
encoders:
  timm: convnext_tiny.fb_in22k_ft_in1k
augmentation: standard # none | standard: a turned and stretched window in other colours | scenario_j: RECOD Titans'
balance: mixed # of rare classes: none | weights | sampling | logits | mixed: half by sampling, half by logits
rare_boost: 0.75
replicas: # views of an image that are averaged
  holdout: 8 # views of an image that are averaged on the holdout, up to 1,024; 0: the plain image
  test: 8 # the same on other test sets, and in predict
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
