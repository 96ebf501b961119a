"""Threads for compiled kernels.

numba's own `parallel=True` changes torch's thread count and kills forked workers, so kernels release
the GIL and run on this pool instead.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache

import torch

from torchtam.clock import abandoned, check_time
from torchtam.ranks import alone

_thread = threading.local()


def available_threads() -> int:
    """torch's thread count, or 1 inside `thread_map`, where the other cores are busy already."""
    return 1 if getattr(_thread, "mapping", False) else torch.get_num_threads()


def thread_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on as many threads as are available. The calling thread is one of them."""
    n_threads = min(available_threads(), len(items))
    if n_threads <= 1:
        return [function(item) for item in _in_time(items)]
    results: dict[int, Result] = {}
    waiting = enumerate(items)

    def work() -> None:
        _thread.mapping = True
        try:
            with alone():
                for index, item in waiting:
                    check_time()
                    results[index] = function(item)
        finally:
            _thread.mapping = False
            list(waiting)  # after an error or Ctrl-C, the other threads stop too

    has_left = threading.Event()

    def assist() -> None:
        abandoned.set(has_left)
        work()

    workers = [_pool(os.getpid()).submit(copy_context().run, assist) for _ in range(n_threads - 1)]
    try:
        work()
        for worker in workers:
            if not worker.cancel():
                worker.result()
    finally:
        has_left.set()
    return [results[index] for index in range(len(items))]


def _in_time[Item](items: Sequence[Item]) -> Iterator[Item]:
    for item in items:
        check_time()
        yield item


@cache
def _pool(_pid: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits the parent's pool without its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="torchtam")
