# @package _global_
defaults:
  - /keys/files
  - /keys/filters
  - _self_

data:
  extra: null # further roots, for training only
  size: 256 # the side at which the network sees an image, from 32 to 4096
  mask_size: 256 # the side at which masks are compared with each other and conditioned, from 16 to 4096

  split_seed: 0 # with the images' ids, it decides the split
  fold: 0 # another validation part, with the same test images; see also cross_validation
  val_fraction: 0.2 # of what the holdout leaves; it chooses the epoch, thresholds and calibration
  test_fraction: 0.2 # the holdout, made when there is no test set; with 0, a segmentation gets no test score
  always_hold_out: false # make the holdout even beside a test set
  overlap: stop # for a case on both sides of a given split: stop | drop_from_training | drop_from_test | keep
