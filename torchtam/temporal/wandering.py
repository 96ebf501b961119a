"""Levels that wander more slowly than the system moves.

The Allan variance is the mean square step between the means of adjacent blocks. As blocks outgrow a
stationary series' memory it falls, and it rises again only if the level itself moves.
"""

import numpy as np
import torch
from torch import Tensor

from torchtam.temporal.patterns import Clock

_FLAT = 1.3
"""The Allan variance of a random walk, which needs no allowance, grows by 1.5 or more as blocks double."""
_DOUBT = 2.0
"""Standard errors."""
_RISE = 1.5
_FEWEST_BLOCKS = 3


def wandering(values: Tensor, clock: Clock, *, drifts: bool) -> np.ndarray:
    """[series]: the steps over which the level holds, or infinity.

    A slow process of the system has the same signs at middling sizes. So they must last to the longest
    blocks, unless a drift was already taken out of those.
    """
    sizes, variances, counts = _allan_variances(values, clock)
    before = np.pad(variances[:, :-1], ((0, 0), (1, 0)))
    upper = variances * _doubt(3 / counts)
    is_flat = upper < _FLAT * before
    has_fallen = np.logical_or.accumulate(
        (upper < np.maximum.accumulate(before, 1)) & (sizes >= clock.brief), 1
    )

    # [series, smaller size, larger size]
    ratios = np.triu(variances[:, None] / variances[:, :, None].clip(1e-300), 1)
    ratios /= _doubt(3 / counts + 3 / counts[:, None])
    risen = is_flat[:, :, None] & (ratios > _RISE)
    growth = ratios * sizes / sizes[:, None] * has_fallen[:, :, None] * (sizes >= 4 * clock.brief)
    stalled = growth > _RISE
    lasts = drifts | risen[:, :, -2:].any((1, 2)) | (growth[:, -5:, -2:] > 2 * _RISE).any((1, 2))
    widths = np.where((risen | stalled).any(1) & lasts[:, None], sizes / 8, np.inf)
    if clock.n_recordings > 1:
        widths[:, -1:] = np.where(np.isinf(widths[:, -1:]), np.inf, whole(clock))
    return widths.min(1, initial=np.inf).clip(clock.brief)


def whole(clock: Clock) -> int:
    """The width at which each recording has one level."""
    return 2 * int(clock.tick.max()) + 2


def local_level(values: Tensor, clock: Clock, width: int) -> Tensor:
    """A triangular moving average that reaches `width` steps each way, within each recording."""
    place = clock.recording * (clock.tick.max() + 2 * width) + clock.tick
    first, last = (
        torch.as_tensor(np.searchsorted(place, place + by), device=values.device)
        for by in (-(width // 2), width // 2 + 1)
    )
    for _ in range(2):
        totals = torch.nn.functional.pad(values.cumsum(1), (1, 0))
        values = (
            totals.gather(1, last.expand_as(values))
            .sub_(totals.gather(1, first.expand_as(values)))
            .div_(last - first)
        )
    return values


def _doubt(relative_variances: np.ndarray) -> np.ndarray:
    """The factor by which a mean of squares may exceed its expectation (Wilson and Hilferty 1931)."""
    return (1 + _DOUBT * np.sqrt(relative_variances) / 3) ** 3


def _allan_variances(values: Tensor, clock: Clock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Block sizes, [series, sizes], and the pairs of blocks behind each. Whole recordings come last."""
    means, recording, found, size = values, clock.recording, [], 1
    while means.shape[1] >= _FEWEST_BLOCKS:
        within = (recording[1:] == recording[:-1]) & (recording[1:] >= 0)
        if within.sum() < _FEWEST_BLOCKS - 1:
            break
        found.append(
            (size, means.diff().square_() @ values.new_tensor(within / (2 * within.sum())), within.sum())
        )
        even = means.shape[1] // 2 * 2
        means, size = (means[:, :even:2] + means[:, 1:even:2]) / 2, 2 * size
        recording = np.where(within[::2], recording[:even:2], -1)
    starts = clock.bounds
    if clock.n_recordings > 1:
        totals = torch.nn.functional.pad(values.cumsum(1), (1, 0))[:, starts].diff()
        lengths = values.new_tensor(np.diff(starts))
        spread = (totals - totals.sum(1, keepdim=True) * lengths / lengths.sum()).square() / lengths
        # Recordings need not be pairs of neighbours, so they count for more, and a long one is no fluke.
        found.append((size, spread.sum(1) / lengths.sum(), 2 * len(starts)))
    sizes, variances, counts = zip(*found, strict=True)
    return np.array(sizes), torch.stack(variances, 1).cpu().numpy(), np.array(counts)
