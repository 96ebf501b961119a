"""Stopping on time. A search winds down by itself at its deadline; this abandons a step that overruns."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Event

GRACE = 0.35
"""Seconds past a deadline for winding down, and as many again for describing the result."""

_last_moment: ContextVar[float] = ContextVar("last_moment", default=math.inf)
abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)
"""Set for a worker thread whose caller has left, as after Ctrl-C."""


class _OutOfTime(Exception):
    pass


def check_time() -> None:
    """Long steps call this between their parts."""
    if time.perf_counter() > _last_moment.get():
        raise _OutOfTime
    if (event := abandoned.get()) and event.is_set():
        raise CancelledError


@contextmanager
def until(moment: float) -> Iterator[None]:
    """Leave the block, silently, at the first `check_time` after this moment."""
    token = _last_moment.set(moment)
    try:
        with suppress(_OutOfTime):
            yield
    finally:
        _last_moment.reset(token)
