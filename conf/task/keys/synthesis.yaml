# @package _global_
defaults:
  - _self_
  - /model: pix2pixhd

outcome: distance

data:
  height: null # of the canvas, whose width is data.size; null: three quarters of that
  superpixels: 1000 # an image; at 1000, an <id>_superpixels.png is used where there is one

loss:
  matching_weight: 10.0 # of the difference in the discriminators' features
  vgg_weight: 10.0 # of the difference in VGG-16's features
  pixel_weight: 0.0 # of the pixels' own difference, which teaches colours early
