# @package _global_
# What the authors' code did. On real data it needs paper_lists=DIR, for their split and selection.
defaults:
  - less_is_more
  - _self_

experiment: less_is_more_as_run
outcome: soft_pooled_jaccard
loss:
  jaccard_weight: 0.0
model:
  input_scaling: mean_only
data:
  overlap: keep
