name: bce
options:
  _target_: torch.nn.BCEWithLogitsLoss
