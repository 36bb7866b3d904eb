"""Training batches as a function of the seed and the step, so that workers and resuming change nothing."""

import numpy as np
from numpy.typing import NDArray

_ORDER, _BATCH, _NETWORK = range(3)


def steps_per_pass(n_samples: int, batch_size: int) -> int:
    return -(-n_samples // batch_size)


def class_rarity(labels: NDArray[np.intp], n_classes: int) -> NDArray[np.float64]:
    """Divide the commonest class's count by each class's. One without images gets 1, and so no help."""
    counts = np.bincount(labels, minlength=n_classes)
    return counts.max() / np.where(counts, counts, counts.max())


def rows_of_a_pass(repeats: NDArray[np.float64]) -> NDArray[np.intp]:
    """Row numbers, each as often as `repeats` says. Fractions are carried over to the next row."""
    ends = np.cumsum(repeats)
    return np.searchsorted(ends, np.arange(0.5, ends[-1]))


def draw_batch(
    seed: int, step: int, n_samples: int, batch_size: int
) -> tuple[NDArray[np.int64], np.random.Generator]:
    """The samples of one step, and a generator for whatever else is random in that batch.

    A pass shows every sample once. Its last batch is filled up from its first, because batch
    normalisation fails on a batch of one and compiled networks want one shape.
    """
    passes, position = divmod(step, steps_per_pass(n_samples, batch_size))
    order = np.random.default_rng([seed, _ORDER, passes]).permutation(n_samples)
    samples = order.take(np.arange(batch_size) + position * batch_size, mode="wrap")
    return samples, np.random.default_rng([seed, _BATCH, step])


def epoch_seed(seed: int, epoch: int) -> int:
    """A seed for the network's own draws (dropout) in one epoch."""
    return int(np.random.SeedSequence([seed, _NETWORK, epoch]).generate_state(1)[0])
