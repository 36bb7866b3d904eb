name: tversky
options:
  _target_: segmentation_models_pytorch.losses.TverskyLoss
  mode: binary
  alpha: 0.3 # the cost of a false positive
  beta: 0.7 # the cost of a false negative
