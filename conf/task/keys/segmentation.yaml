# @package _global_
defaults:
  - _self_
  - /model: linknet

training_set: all # all | best | random | predicted | random_as_predicted
selection:
  threshold: 0.5 # best keeps the images whose mean kappa is above this,
  keep_fraction: null # or this share of them,
  ids: null # or those that this file (or list of files) names
  table: null # the suspects.csv from which predicted takes the kappa of an image with one mask
  allow_unreliable: false # take that table even if its networks were too poor to judge
paper_lists: null # the folder of Less is More's lists, which then give the split and the ids of best

target: random # random (an annotator, drawn anew each time) | majority | soft | staple
weighting: none # none | kappa
folds: null # the suspects command sets this

# none | opening | convex_hull | closing | hull_only | closing_convex_hull | bounding_box
conditioning: none
test_conditionings: [none, opening, convex_hull]
outcome: jaccard # the score that analyze takes by default

model:
  probe: false # a small head on the frozen encoder stands in for the model, as in recipe=probe
  views: 2 # of each training image, whose features a probe keeps in the cache
  width: null # of fusionnet
  input_scaling: encoder # encoder | mean_only
