# @package _global_
# The smallest replicated design that asks the paper's question.
defaults:
  - override /recipe: demo
  - _self_

experiment: demo

hydra:
  sweeper:
    params:
      seed: 0,1,2
      model: linknet,deeplab
      training_set: all,best
