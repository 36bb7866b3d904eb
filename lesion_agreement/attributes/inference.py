"""Trained networks as one function from an image and its superpixels to the superpixels of five masks."""

import statistics
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import torch

from lesion_agreement.attributes.decisions import Chosen, choose
from lesion_agreement.attributes.networks import make_network
from lesion_agreement.attributes.views import draw_replicas
from lesion_agreement.data.attributes.files import ATTRIBUTES
from lesion_agreement.data.attributes.superpixels import Superpixels
from lesion_agreement.errors import UserError, some_of
from lesion_agreement.training.checkpoints import read_checkpoint
from lesion_agreement.training.encoders import load_network


class Detector:
    """The mean of the checkpoints' probabilities. It may be called from several threads.

    By default each member has the replicas of its training, and the threshold is the median of theirs.
    """

    def __init__(
        self,
        checkpoints: Sequence[Path],
        device: str = "cpu",
        replicas: int | None = None,
        seed: int = 0,
        min_superpixels: int | None = None,
    ) -> None:
        stored = [read_checkpoint(path)["description"] for path in checkpoints]
        self.networks = [load_network(path, make_network).to(device) for path in checkpoints]
        self.replicas = [draw_replicas(s["replicas"] if replicas is None else replicas, seed) for s in stored]
        chosen = statistics.median_low(each["min_superpixels"] for each in stored)
        self.min_superpixels: int = chosen if min_superpixels is None else min_superpixels
        self.superpixels: int = max(each["superpixels"] for each in stored)
        learnt = torch.stack([network.learnt for network in self.networks]).any(0).tolist()
        self.never_predicted = [name for name, seen in zip(ATTRIBUTES, learnt, strict=True) if not seen]
        self._checkpoints, self._device = checkpoints, device
        # One image fills a GPU, and more would only take its memory.
        self._turn: AbstractContextManager = nullcontext() if device == "cpu" else threading.Lock()

    @torch.inference_mode()
    def __call__(self, image: str, superpixels: Superpixels) -> Chosen:
        """`result[superpixels]` is the five masks, [H, W, 5]. Raises BadFile."""
        members = []
        for network, replicas in zip(self.networks, self.replicas, strict=True):
            scene = network.read(image, superpixels)
            with self._turn:
                scene = {name: values.to(self._device) for name, values in scene.items()}
                members.append(network.probabilities(scene, replicas).cpu().numpy())
        if not all(np.isfinite(each).all() for each in members):  # NaN would pass for empty masks
            raise UserError(
                f"The output of {some_of(self._checkpoints)} is not finite. "
                "Train again with a lower optimizer.lr."
            )
        return choose(members, self.min_superpixels)
