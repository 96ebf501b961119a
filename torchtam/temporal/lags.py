"""Sums of products between a series and its own earlier steps."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Flags, Int64

OWN_LAGS = 9
ROWS_PER_LAG = 15
_BATCH_CELLS = 1 << 22
_RIDGE = 1e-11


class Memory(NamedTuple):
    """Each series regressed on its own past alone."""

    filters: Tensor
    """[series, lags + 1]: 1, then the negated coefficients."""
    noise: Tensor
    """[series], the mean square of the surprises."""
    usable: Flags
    """The rows that have all their lags."""

    def surprises(self, values: Tensor) -> Tensor:
        """[series, rows]: what the past did not predict, and zero where a row is not usable."""
        surprises = values.clone()
        for lag in range(1, self.filters.shape[1]):
            surprises[:, lag:].addcmul_(values[:, :-lag], self.filters[:, lag, None])
        return surprises.mul_(torch.as_tensor(self.usable, device=values.device))


def own_memory(values: Tensor, depth: Int64) -> Memory:
    """`values` is [series, rows], centred, and `depth` counts the unbroken rows before each."""
    enough = (
        lags
        for lags in range(OWN_LAGS, 0, -1)
        if (depth >= lags).sum() >= max(ROWS_PER_LAG * lags, len(depth) / 4)
    )
    lags = next(enough, 0)
    usable = depth >= lags
    gram = lagged_gram(values[:, None], usable, lags)
    ridge = (_RIDGE * gram[:, :1, :1] + 1e-30) * torch.eye(lags + 1, device=gram.device).double()
    first = torch.linalg.inv(gram + ridge)[:, 0]
    return Memory(first / first[:, :1], 1 / first[:, 0] / int(usable.sum()), usable)


def lagged_gram(features: Tensor, usable: Flags, history: int) -> Tensor:
    """The Gram matrices of lags 0 to `history` of [batch, features, rows], over the usable rows.

    Over every window of the zero-padded series it is block Toeplitz, which takes one product per lag and
    not one per pair of lags. The few windows that are not usable are then taken out.
    """
    batch, m, length = features.shape
    pairs = ((features[..., lag:], features[..., : length - lag]) for lag in range(history + 1))
    ahead = torch.stack([a @ b.mT for a, b in pairs], 1)
    lags = torch.arange(history + 1, device=features.device)
    blocks = torch.cat([ahead.mT.flip(1)[:, :-1], ahead], 1)[:, lags - lags[:, None] + history]
    gram = blocks.transpose(2, 3).reshape(batch, m * (history + 1), -1)
    unusable = np.flatnonzero(np.concatenate([~usable, np.ones(history, bool)]))
    for rows in torch.as_tensor(unusable, device=features.device).split(_BATCH_CELLS // gram[..., 0].numel()):
        earlier = rows - lags[:, None]
        windows = features[..., earlier.clamp(0, length - 1)] * ((earlier >= 0) & (earlier < length))
        windows = windows.transpose(1, 2).flatten(1, 2)
        gram.baddbmm_(windows, windows.mT, alpha=-1)
    return gram
