_target_: pytorch_lightning.loggers.TensorBoardLogger
name: tensorboard
version: ""
default_hp_metric: false
