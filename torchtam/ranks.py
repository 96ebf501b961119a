"""One fit across the processes of a torch.distributed group.

Every rank runs the same search on the same encoded table, and does a part of each long step. Each message
names the step that it belongs to. Ranks that find themselves at different steps, as when time runs out,
stop sharing and finish alone, and all return the first rank's result. An error is one more message, so no
rank is left waiting. Outside `together`, the functions here act as for a group of one.
"""

import math
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

Totals = Callable[[], Sequence[Tensor]]

_READING, _FAILED, _FINISHED, _LATE = "reading", "failed", "finished", "late"


class _Ranks:
    def __init__(self, group: Any) -> None:
        if not (dist.is_available() and isinstance(group, dist.ProcessGroup)):
            raise ValueError(
                f"group must be a torch.distributed group that holds this process, not {group!r}"
            )
        self.group, self.rank, self.size = group, dist.get_rank(group), dist.get_world_size(group)
        self.deadline, self.are_in_step, self.has_failed = math.inf, True, False

    def exchange[Result](self, step: object, mine: Result) -> list[Result] | None:
        """What each rank brought, or None if they are not all at this step."""
        messages: list[Any] = [None] * self.size
        with torch.device("cpu"):  # whatever the caller's default is
            dist.all_gather_object(messages, (step, mine), self.group)
        for rank, (theirs, content) in enumerate(messages):
            if theirs == _FAILED and step != _FAILED:
                self.has_failed = True
                raise content[0](f"on rank {rank}: {content[1]}")
        if step == _LATE or any(theirs != step for theirs, _ in messages):
            self.are_in_step = False
            return None
        return [content for _, content in messages]

    def try_exchange[Result](self, key: Sequence[Any], mine: Result) -> list[Result] | None:
        step = [zlib.crc32(part.tobytes()) if isinstance(part, np.ndarray) else part for part in key]
        return self.exchange(_LATE if time.perf_counter() > self.deadline else step, mine)

    def parts(self, n_items: int) -> list[slice]:
        return [slice(n_items * r // self.size, n_items * (r + 1) // self.size) for r in range(self.size)]


_current: ContextVar[_Ranks | None] = ContextVar("ranks", default=None)


def together[Result](group: Any, job: Callable[[], Result]) -> Result:
    """Run `job` on every rank. All return the first rank's result, or all raise."""
    ranks = _Ranks(group)
    token = _current.set(ranks)
    try:
        result = job()
    except Exception as error:
        if not ranks.has_failed:
            is_refusal = isinstance(error, ValueError)
            report = (ValueError, str(error)) if is_refusal else (RuntimeError, repr(error))
            ranks.exchange(_FAILED, report)
        raise
    finally:
        _current.reset(token)
    while not (results := ranks.exchange(_FINISHED, None if ranks.rank else result)):
        pass  # the others were at a step that this rank skipped
    return results[0] if ranks.rank else result  # type: ignore[return-value]


@contextmanager
def alone() -> Iterator[None]:
    """For work that the other ranks are not doing."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def own_rank() -> int | None:
    """None outside a group."""
    return ranks.rank if (ranks := _current.get()) else None


def share_until(deadline: float) -> None:
    if ranks := _current.get():
        ranks.deadline = deadline


def gather[Result](mine: Result) -> list[Result]:
    """What each rank brings, while the ranks read their tables."""
    everyone = ranks.exchange(_READING, mine) if (ranks := _current.get()) else [mine]
    assert everyone is not None
    return everyone


def gather_rows(own: Tensor) -> Tensor:
    """[columns, all ranks' rows], from each rank's [columns, rows], on the same device."""
    if not (ranks := _current.get()):
        return own
    lengths, dtypes = zip(*gather((own.shape[1], own.dtype)), strict=True)
    dtype = max(dtypes, key=lambda dtype: dtype.itemsize)
    whole = own.new_empty(len(own), sum(lengths), dtype=dtype)
    wire = "cuda" if "nccl" in dist.get_backend_config(ranks.group) else "cpu"
    buffer = torch.empty(len(own) * max(lengths), dtype=dtype, device=wire)
    gather(None)  # a rank that had no room says so here, since a broadcast carries no error
    for rank, rows in enumerate(whole.split(list(lengths), 1)):
        if rows.numel():
            message = buffer[: rows.numel()].view(rows.shape)
            if rank == ranks.rank:
                message.copy_(own)
            dist.broadcast(message, dist.get_global_rank(ranks.group, rank), ranks.group)
            rows.copy_(message)
    return whole


def share[Result](work: Callable[[slice], Result], n_items: int, *key: Any) -> list[Result]:
    """The results of `work` on consecutive parts of the items. `key` tells this step from any other."""
    if not ((ranks := _current.get()) and ranks.are_in_step and n_items):
        return [work(slice(n_items))]
    parts = ranks.parts(n_items)
    with alone():
        mine = work(own) if (own := parts[ranks.rank]).stop > own.start else None
    found = ranks.try_exchange(key, mine)
    return [
        found[rank] if found else mine if rank == ranks.rank else work(part)  # type: ignore[misc]
        for rank, part in enumerate(parts)
        if part.stop > part.start
    ]


def share_sums[Result](items: Sequence[Result], totals: Totals) -> Iterator[Result]:
    """The items that this rank must add to `totals`. When they run out, those hold the sums over all."""
    if not ((ranks := _current.get()) and ranks.are_in_step and len(items) > 1):
        yield from items
        return
    own = ranks.parts(len(items))[ranks.rank]
    yield from items[own]
    sums = totals()
    if found := ranks.try_exchange((items, [s.shape for s in sums]), [s.cpu().numpy() for s in sums]):
        for total, *addends in zip(sums, *found, strict=True):
            total.copy_(torch.as_tensor(sum(addends), device="cpu"))
    else:
        yield from (*items[: own.start], *items[own.stop :])
