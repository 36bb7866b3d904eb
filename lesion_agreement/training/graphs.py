"""A training step as one CUDA graph. At small batches, launching its kernels takes longer than they run."""

import gc
import logging
import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

log = logging.getLogger(__name__)

Batch = dict[str, Tensor]

_ORDINARY_STEPS = 3  # in which cuDNN picks its kernels and the optimisers make their state


class GraphedStep:
    """Calls `step` for the first batches, then replays its kernels. The results are valid until the next."""

    def __init__(self, step: Callable[[Batch], dict[str, Tensor]], optimizers: Sequence[Optimizer]) -> None:
        self.step, self.optimizers = step, optimizers
        self.stream = torch.cuda.Stream()
        self.calls, self.recordable = 0, True
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        self.calls += 1
        if not self.recordable:
            return self.step(batch)
        if self.calls <= _ORDINARY_STEPS:
            return self._rehearse(batch)
        graph = self.graph or self._record(batch)
        for name, values in batch.items():
            self.batch[name].copy_(values, non_blocking=True)
        graph.replay()
        return self.figures

    def _rehearse(self, batch: Batch) -> dict[str, Tensor]:
        """An ordinary step on the recording's stream. The last shows whether it ever waits for the GPU."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn" if self.calls == _ORDINARY_STEPS else "default")
            try:
                figures = self._detached(batch)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
        if waits := [each for each in caught if "called a synchronizing" in str(each.message)]:
            log.info(
                "  no CUDA graph: the step waits for the GPU in %s:%d", waits[0].filename, waits[0].lineno
            )
            self.recordable = False
        return figures

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        self.batch = {name: values.clone() for name, values in batch.items()}
        for optimizer in self.optimizers:
            optimizer.zero_grad()
            for group in optimizer.param_groups:
                group["capturable"] = True
        gc.collect()  # freeing an earlier training's graph during the recording would spoil it
        self.graph = torch.cuda.CUDAGraph()
        # The loader's thread pins memory meanwhile, which the default mode forbids.
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.figures = self._detached(self.batch)
        return self.graph

    def _detached(self, batch: Batch) -> dict[str, Tensor]:
        return {name: values.detach() for name, values in self.step(batch).items()}
