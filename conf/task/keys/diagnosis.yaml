# @package _global_
defaults:
  - _self_
  - /model: timm

outcome: balanced_accuracy # the score that analyze takes by default
monitor: null # val_loss | val_balanced_accuracy; null: val_loss with patience or plateau, else the last epoch
rare_boost: 0.0 # 0 to 1: in decisions, a class's odds rise by its rarity to this power
calibrate: null # for probabilities.csv and the calibration figures; null: each new run; true: finished runs too

data:
  synthetic: null # what synthesize wrote: its images join the training part only
  synthetic_ratio: 1.0 # this many for each real image of a class
  synthetic_classes: all # all | rare: only those with fewer images than the classes' mean

model:
  probe: false # a small head on the frozen encoder stands in for the model, as in recipe=probe
  views: 2 # of each training image, whose features a probe keeps in the cache
  frozen_stages: 0 # a pretrained encoder's first stages, which then do not learn
  frozen_depthwise: false # nor do its depthwise kernels, whose gradients are slow on a CPU

loss:
  label_smoothing: 0.0 # as in PyTorch's cross-entropy
