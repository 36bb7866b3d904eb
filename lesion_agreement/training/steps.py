"""Training batches as a function of the seed and the step, so that workers and resuming change nothing."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Sampler

_ORDER, _BATCH, _NETWORK = range(3)


class StepSampler(Sampler[int]):
    """The step numbers of the epoch that the trainer has reached."""

    def __init__(self, steps_per_epoch: int, steps_done: Callable[[], int]) -> None:
        self.steps_per_epoch = steps_per_epoch
        self.steps_done = steps_done

    def __len__(self) -> int:
        return self.steps_per_epoch

    def __iter__(self) -> Iterator[int]:
        first = self.steps_done() // len(self) * len(self)
        return iter(range(first, first + len(self)))


def steps_per_pass(n_samples: int, batch_size: int) -> int:
    return -(-n_samples // batch_size)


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
