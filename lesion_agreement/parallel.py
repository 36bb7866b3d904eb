"""Work on all cores. Threads do: decoding, hashing and resizing release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from lesion_agreement.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item], title: str) -> Generator[Result]:
    """Yield `work(item)` in order, showing progress, and never far ahead of the consumer."""
    if not items:
        return
    from joblib import cpu_count  # knows affinity and container quotas

    cores = cpu_count()
    pool = ThreadPoolExecutor(cores)
    pending: deque[Future[Result]] = deque()
    try:
        submitted = 0
        for _ in Progress(range(len(items)), title):
            while submitted < len(items) and len(pending) < 8 * cores:
                pending.append(pool.submit(work, items[submitted]))
                submitted += 1
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
