name: jaccard
options:
  _target_: segmentation_models_pytorch.losses.JaccardLoss
  mode: binary
