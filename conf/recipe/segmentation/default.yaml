# @package _global_
# docs/results.md shows how these were chosen.
encoders:
  linknet: convnext_tiny.fb_in22k_ft_in1k
  deeplab: convnext_tiny.fb_in22k_ft_in1k
augmentation: standard # none | paper | standard: flips, turns, shifts, scales by 0.6 to 1.7 and jitters the colours | wide: also as from afar
data:
  batch_size: 8 # images in a step
loss:
  jaccard_weight: 1.0 # of the soft Jaccard term, beside binary cross-entropy
  jaccard: per_image # per_image: 1 - J | log_pooled: -log J of the whole batch
optimizer:
  name: adamw # adam | adamw | sgd
  lr: 3.0e-3 # the highest learning rate
  encoder_lr_factor: 0.07
  weight_decay: 0.01 # as in PyTorch
  schedule: cosine # constant | cosine | cyclic | step | linear | plateau
trainer:
  max_epochs: 40 # the training's length
