# @package _global_
# RECOD Titans' two networks on their split. docs/recod.md turns them into the three submissions.
defaults:
  - override /data: recod
  - override /recipe: recod
  - _self_

experiment: recod_task1

hydra:
  sweeper:
    params:
      model: fusionnet,unet
