"""Class probabilities, averaged over each image's test replicas."""

from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch
from numpy.typing import NDArray

from lesion_agreement.diagnosis.networks import Classifier
from lesion_agreement.diagnosis.views import Photograph
from lesion_agreement.parallel import on_all_cores
from lesion_agreement.training.batches import on_device
from lesion_agreement.training.device import cpu_has_bfloat16
from lesion_agreement.training.memory import reusing_freed_memory
from lesion_agreement.training.probes.features import Features

_VIEWS_PER_BATCH = 32


@torch.inference_mode()
def average_replicas(
    network: Classifier, read: Callable[[int], Photograph | None], n_images: int, replicas: int, seed: int = 0
) -> NDArray[np.float64]:
    """[n, k]: the mean softmax. With no replicas the network sees each image once, plain.

    An image for which `read` gives None has a row of zeros.
    """
    count = max(1, replicas)

    def make_views(first: int) -> tuple[list[int], list[NDArray]]:
        wanted = [divmod(at, count) for at in range(first, min(first + _VIEWS_PER_BATCH, n_images * count))]
        photographs = {row: read(row) for row in {row for row, _ in wanted}}
        rows, views = [], []
        for row, number in wanted:
            if (photograph := photographs[row]) is not None:
                rows.append(row)
                views.append(network.views.replica(photograph, number if replicas else None, seed))
        return rows, views

    sums = np.zeros((n_images, len(network.classes)))
    work = on_all_cores(make_views, range(0, n_images * count, _VIEWS_PER_BATCH), "Predicting")
    mixed = cpu_has_bfloat16() and not network.float32_only
    # Together these make it four times as fast on a CPU. The network's last layer stays in float32.
    with closing(work), reusing_freed_memory(), torch.autocast("cpu", enabled=mixed):
        for rows, views in work:
            if rows:
                logits = network(torch.from_numpy(np.stack(views)).to(network.mean.device))
                np.add.at(sums, rows, logits.cpu().double().softmax(1).numpy())
    return sums / count


@torch.inference_mode()
def from_features(network: Classifier, features: Features) -> NDArray[np.float64]:
    """[n, k]: a probe's softmax for the plain view of each image."""
    batches = (features.batch(rows.tolist()) for rows in torch.arange(len(features)).split(_VIEWS_PER_BATCH))
    logits = [network(*on_device(batch, network.mean.device).values()) for batch in batches]
    return torch.cat(logits).cpu().double().softmax(1).numpy()
