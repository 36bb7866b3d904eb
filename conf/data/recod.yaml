# @package _global_
# RECOD Titans' splits: a 10% holdout, and the rest 90/10. Sweep data.fold=0,1,2,3,4 for their five.
defaults:
  - default
  - _self_

data:
  val_fraction: 0.1
  test_fraction: 0.1
  always_hold_out: true
