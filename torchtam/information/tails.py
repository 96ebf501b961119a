"""Tail probabilities, in logarithms."""

import torch
from torch import Tensor


def chi_square_log_tail(statistic: Tensor, degrees: Tensor) -> Tensor:
    """log P(X > statistic). Past underflow it keeps falling, so that strong dependences can be ranked."""
    a, x = degrees.clamp(min=1) / 2, statistic.nan_to_num(0).clamp(min=0) / 2
    tail = torch.special.gammaincc(a, x)
    return torch.where(tail > 1e-300, tail.log(), a * x.log() - x - a.lgamma() - (x - a + 1).log())
