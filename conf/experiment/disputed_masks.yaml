# @package _global_
# Where images have several masks, is it better to drop the disputed ones or to learn from a consensus?
defaults:
  - override /recipe: probe
  - _self_

experiment: disputed_masks
cross_validation: 3
selection:
  keep_fraction: 0.75
test_conditionings: [none]

hydra:
  sweeper:
    params:
      seed: 0,1,2
      training_set: all,best,matched
      target: random,soft,staple
