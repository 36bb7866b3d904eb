name: dice
options:
  _target_: segmentation_models_pytorch.losses.DiceLoss
  mode: binary
