"""Train nnU-Net 2D on data set 1 for so many minutes of one core. It runs in nnU-Net's environment."""

import argparse
import os
import time

import torch
from nnunetv2.run.run_training import get_trainer_from_args

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("minutes", type=float)
parser.add_argument("--batch-size", type=int, default=2, help="the planned one would leave a CPU few steps")
options = parser.parse_args()

os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112  It then augments in this process, whose time counts.
torch.set_num_threads(1)
trainer = get_trainer_from_args("1", "2d", fold=0, device=torch.device("cpu"))
trainer.configuration_manager.configuration["batch_size"] = options.batch_size
trainer.on_train_start()
trainer.network.train()
started, steps = time.process_time(), 0
while (share := (time.process_time() - started) / 60 / options.minutes) < 1:
    trainer.lr_scheduler.step(share * trainer.num_epochs)  # its own schedule, by the clock
    loss = trainer.train_step(next(trainer.dataloader_train))["loss"]
    print(f"Step {(steps := steps + 1)}, {share:.0%} of the time: loss {loss:.3f}", flush=True)
trainer.on_train_end()
