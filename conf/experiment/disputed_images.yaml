# @package _global_
# Does it help to drop disputed images? Give selection.ids with selection.among, or selection.agreement.
defaults:
  - override /recipe: probe
  - _self_

experiment: disputed_images

hydra:
  sweeper:
    params:
      seed: 0,1,2,3,4
      training_set: all,best,random,matched
      conditioning: none,opening,convex_hull
