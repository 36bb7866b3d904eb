# @package _global_
encoders:
  pooled: convnext_tiny.fb_in22k_ft_in1k
  patches: resnet18.tv_in1k
batch_sizes:
  pooled: 8
  patches: 64
superpixel_counts:
  pooled: 0
  probe_conv: 0
augmentation: standard # none | flips: mirrors and quarter turns | standard: any turn, a zoom and other colours
thresholds: validation
replicas: 0 # test views with random flips and colours; 0: the image as it is
data:
  size: 512
loss:
  jaccard_weight: 0.1
  rare_weight: 0.5
optimizer:
  name: adamw
  lr: 2.0e-3
  encoder_lr_factor: 0.1
  weight_decay: 0.01
  schedule: cosine
trainer:
  max_epochs: 40
