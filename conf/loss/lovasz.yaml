name: lovasz
options:
  _target_: segmentation_models_pytorch.losses.LovaszLoss
  mode: binary
  per_image: true
