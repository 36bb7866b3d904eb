_target_: pytorch_lightning.loggers.MLFlowLogger
save_dir: outputs/mlruns # one folder for all runs, so that they can be compared
tracking_uri: null # or a server's address
experiment_name: lesion_agreement
