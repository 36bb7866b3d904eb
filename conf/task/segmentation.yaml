# @package _global_
task: segmentation

training_set: all # all | best | random
selection:
  threshold: 0.5 # best keeps the images whose mean kappa is above this,
  keep_fraction: null # or this share of them,
  ids: null # or those that this file (or list of files) names

# none | opening | convex_hull | closing | hull_only | closing_convex_hull | bounding_box
conditioning: none
test_conditionings: [none, opening, convex_hull]
outcome: jaccard # the score that analyze takes by default

model:
  pretrained: true
  input_scaling: encoder # encoder | mean_only
