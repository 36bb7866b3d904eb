"""Work on all cores. Threads do: decoding, hashing and resizing release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from operator import length_hint
from typing import TypeVar

from lesion_agreement.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_all_cores(
    work: Callable[[Item], Result], items: Iterable[Item], title: str, total: int | None = None
) -> Generator[Result]:
    """Yield `work(item)` in order, showing progress, and never far ahead of the consumer.

    `total` is the number of items, where they have no length.
    """
    if not (total := total or length_hint(items)):
        return
    from joblib import cpu_count  # knows affinity and container quotas

    cores = cpu_count()
    pool, waiting = ThreadPoolExecutor(cores), iter(items)
    pending: deque[Future[Result]] = deque()
    try:
        for _ in Progress(range(total), title):
            pending.extend(pool.submit(work, item) for item in islice(waiting, 8 * cores - len(pending)))
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
