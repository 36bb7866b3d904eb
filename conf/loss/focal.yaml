name: focal
options:
  _target_: segmentation_models_pytorch.losses.FocalLoss
  mode: binary
  gamma: 2.0 # how much less a pixel counts once it is easy
