# @package _global_
# Does it help to drop what suspects ranks worst? Give its folder as selection.table.
defaults:
  - override /recipe: probe
  - _self_

experiment: suspect_masks
selection:
  keep_fraction: 0.8
test_conditionings: [none]

hydra:
  sweeper:
    params:
      seed: 0,1,2,3,4
      training_set: all,predicted,random_as_predicted
