# @package _global_
# RECOD Titans' three networks on their five splits. docs/recod.md turns them into the three submissions.
defaults:
  - override /data: recod
  - override /task: diagnosis
  - override /recipe: paper
  - _self_

experiment: recod_task3

hydra:
  sweeper:
    params:
      model: inception_v4,resnet152,densenet161
      data.fold: 0,1,2,3,4
