# @package _global_
# The paper's design: 60 trainings, each scored on every test set under three conditionings.
defaults:
  - override /recipe: paper
  - _self_

experiment: less_is_more
encoders:
  deeplab: resnet101.tv_in1k
data:
  min_masks: 2

hydra:
  sweeper:
    params:
      seed: 0,1,2,3,4 # the slowest to vary, so that an unfinished study holds whole replicates
      model: linknet,deeplab
      training_set: all,best
      conditioning: none,opening,convex_hull
