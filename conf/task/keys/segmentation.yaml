# @package _global_
defaults:
  - /keys/selection
  - _self_
  - /model: linknet
  - /loss: built_in

training_set: all # all | best | random | matched | predicted | random_as_predicted
selection:
  equal_steps: true # a smaller training set gets the steps of the whole
  table: null # the suspects.csv from which predicted takes the kappa of an image with one mask
  allow_unreliable: false # take that table even if its networks were too poor to judge
paper_lists: null # the folder of Less is More's lists, which then give the split and the ids of best

target: random # random (an annotator, drawn anew each time) | majority | soft | staple
weighting: none # none | kappa: an image's loss counts by its kappa over the training images' mean
validation: auto # choose the epoch by the closest annotator, or by the mean | auto: mean where some see no lesion
folds: null # the suspects command sets this
calibrate: null # for predict's verdicts and coverage; null: each new run; true: finished runs too

conditioning: none # none | opening | convex_hull | closing | hull_only | closing_convex_hull | bounding_box
test_conditionings: [none, opening, convex_hull] # each test set is scored under each of these
outcome: jaccard # the score that analyze takes by default

model:
  outlines: 1 # K from 2 to 8: also draw K plausible outlines
  presence: auto # also learn whether there is a lesion: true | false | auto: where some annotators see none
  styles: none # annotator | tool | skill | source | a column of the metadata: learn to draw in each one's style
  width: null # the first level's channels, of fusionnet
  input_scaling: encoder # encoder: its own mean and deviation | mean_only, as the code of Less is More
