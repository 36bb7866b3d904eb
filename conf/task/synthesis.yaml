# @package _global_
defaults:
  - _self_
  - /model: pix2pixhd

task: synthesis
outcome: distance

data:
  height: null # of the canvas, whose width is data.size; null: three quarters of that
  superpixels: 1000 # asked of each image that has no <id>_superpixels.png

loss:
  matching_weight: 10.0 # of the discriminators' features
  vgg_weight: 10.0 # of VGG-16's
