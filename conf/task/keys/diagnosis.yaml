# @package _global_
defaults:
  - _self_
  - /model: timm

outcome: balanced_accuracy # the score that analyze takes by default
monitor: null # val_loss | val_balanced_accuracy; null: val_loss with patience or plateau, else the last epoch
rare_boost: 0.0 # 0 to 1: in decisions, a class's odds rise by its rarity to this power
calibrate: null # for verdicts, probabilities.csv and the calibration figures; null: each new run; true: finished runs too

data:
  synthetic: null # what synthesize wrote: its images join the training part only
  synthetic_ratio: 1.0 # this many for each real image of a class
  synthetic_classes: all # all | rare: only those with fewer images than the classes' mean

loss:
  label_smoothing: 0.0 # this share of each target is spread over the classes, so that it favours none in the decisions
