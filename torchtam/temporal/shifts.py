"""Level shifts that last, and episodes after which the level returns.

To a series with memory, a shift is one large surprise and then many small ones. Surprises are matched
against that shape at every step at once (Chang, Tiao and Chen 1988).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from torchtam.temporal.lags import Memory
from torchtam.temporal.patterns import Clock, evidence

_STRETCHES = 16


class Shift(NamedTuple):
    ticks: tuple[int, ...]
    """Where each new level starts."""
    rivals: float

    @property
    def size(self) -> int:
        return len(self.ticks)

    def columns(self, ticks: Tensor) -> Tensor:
        return (ticks >= ticks.new_tensor(self.ticks)[:, None]).double()

    def describe(self, clock: Clock) -> str:
        when = " and ".join(map(clock.moment, self.ticks))
        what = "level shifts" if self.size > 1 else "a level shift"
        return f"{what} {'after' if clock.dates is None else 'at'} {when}"


def shifts(surprises: Tensor, memory: Memory, clock: Clock) -> Iterator[Shift]:
    """The best lasting shift and the best episode, if they stand out."""
    # A noisy stretch would be full of shifts, so it counts for less.
    size = -(-len(clock.tick) // _STRETCHES)
    weights = avg_pool1d(surprises.square(), size, ceil_mode=True).clamp(min=1).rsqrt()
    sums = clock.gather(surprises * weights.repeat_interleave(size, 1)[:, : len(clock.tick)])
    counts = clock.gather(surprises.new_tensor(memory.usable[None]))
    shape, n_ticks = memory.filters.cumsum(1).to(sums.dtype), sums.shape[1]
    lasting, passing = shape[:, -1:], shape[:, :-1] - shape[:, -1:]
    sudden = (shape[:, :-1].square() - lasting.square()).sum(1, keepdim=True).clamp(min=0)

    n_rows = counts.sum()
    later = n_rows - counts.cumsum(1) + counts
    score = (sums.sum(1, keepdim=True) * (1 - later / n_rows)).sub_(sums.cumsum(1)).add_(sums).mul_(lasting)
    for lag in range(min(passing.shape[1], n_ticks)):
        score[:, : n_ticks - lag].addcmul_(sums[:, lag:], passing[:, lag, None])
    variance = (lasting.square() * (later * (1 - later / n_rows))).addcmul_(sudden, counts.clamp(min=1))
    statistics = score.square().div_(variance.add_(1e-12))
    statistics *= torch.minimum(later, n_rows - later) >= clock.brief // 2
    best = statistics.amax(1)
    if evidence(best.cpu().numpy(), 1) > math.log(n_ticks):
        yield Shift((int(statistics[best.argmax()].argmax()),), n_ticks)

    if (block := _odd_block(sums, counts, clock.brief // 2)) is not None:
        series, start, stop = block
        scores, rows = score[series].cpu().numpy(), later[0].cpu().numpy()
        slope, edges = float(lasting[series]) ** 2, 2 * float(sudden[series]) + 1e-12

        def fit(first: np.ndarray | int, last: np.ndarray | int) -> np.ndarray:
            return (scores[first] - scores[last]) ** 2 / (slope * (rows[first] - rows[last]) + edges)

        for _ in range(2):
            start = int(fit(np.arange(max(stop - clock.brief, 1)), stop).argmax())
            first = min(start + clock.brief, n_ticks - 1)
            stop = first + int(fit(start, np.arange(first, n_ticks)).argmax())
        if stop - start > clock.brief:  # or it is a burst
            yield Shift((start, stop), n_ticks**2)


def _odd_block(sums: Tensor, counts: Tensor, size: int) -> tuple[int, int, int] | None:
    """The series, start and stop of the block whose surprises lean furthest one way, if one stands out."""
    n_ticks, found = sums.shape[1], []
    if n_ticks < 4 * size:
        return None
    totals = avg_pool1d(torch.cat([sums, counts]), size).mul_(size).cpu().numpy()
    while 4 * size <= n_ticks:
        pairs = totals[:, 1:] + totals[:, :-1]
        statistics = pairs[:-1] ** 2 / pairs[-1].clip(1)
        # Memory that outlasts the lags makes all blocks lean.
        statistics /= ((statistics.sum(1) - 2 * statistics.max(1)) / pairs.shape[1]).clip(1)[:, None]
        series, place = divmod(int(statistics.argmax()), pairs.shape[1])
        found.append((statistics[series, place], series, place * size, min((place + 2) * size, n_ticks - 1)))
        totals, size = pairs[:, ::2], 2 * size
    statistic, series, start, stop = max(found)
    return (series, start, stop) if statistic > 2 * math.log(n_ticks * len(sums)) else None
