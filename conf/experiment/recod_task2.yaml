# @package _global_
# RECOD Titans' four networks: two patch sizes on two splits. docs/recod.md makes the submissions.
defaults:
  - override /task: attributes
  - override /model: patches
  - override /data: recod
  - override /recipe: paper
  - _self_

experiment: recod_task2

hydra:
  sweeper:
    params:
      model.patch_size: 128,299
      data.fold: 0,1
