"""What the training of every task shares: devices, checkpoints, curves and resuming."""
