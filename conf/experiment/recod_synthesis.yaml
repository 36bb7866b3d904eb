# @package _global_
# RECOD Titans' generator at 1024x512, on their split. Sweep data.fold=0,1,2,3,4 for one for each split.
defaults:
  - override /task: synthesis
  - override /model: pix2pixhd
  - override /data: recod
  - override /recipe: paper
  - _self_

experiment: recod_synthesis
