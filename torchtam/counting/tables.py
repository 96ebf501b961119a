"""Whole contingency tables of families, counted where the codes lie."""

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats, Int32
from torchtam.compiled import int32, kernel, uint64
from torchtam.counting.products_terms import upload
from torchtam.data.study import tally

_MOST_COPIES, _COPIED_CELLS = 256, 1 << 20


def count_tables(
    codes: Tensor, n_levels: Int32, weights: Tensor | None, families: Int32
) -> tuple[Floats, np.ndarray]:
    """The tables of the families' complete rows, end to end, and where each ends.

    The first member's level is the fastest digit of a cell's number. -1 is padding.
    """
    radices = np.append(n_levels, np.int32(1))[families]
    ends = radices.prod(1).cumsum()
    if codes.is_cuda:
        counts = _count_on_device(codes, weights, families, radices, ends).cpu().numpy()
    else:
        counts = _count(
            codes.numpy(), np.empty(0) if weights is None else weights.numpy(), families, radices, ends
        )
    return counts, ends


def _count_on_device(
    codes: Tensor, weights: Tensor | None, families: Int32, radices: Int32, ends: np.ndarray
) -> Tensor:
    """Neighbouring rows add to different copies of a table, or they would wait for each other."""
    device, size = codes.device, int(ends[-1]) + 1
    n_copies = min(max(_COPIED_CELLS // size, 1), _MOST_COPIES)
    keys = upload(np.r_[0, ends[:-1]] + 1, device)[:, None].repeat(1, codes.shape[1])
    strides = radices.cumprod(1) // radices
    is_complete = torch.ones_like(keys, dtype=torch.bool)
    for members, radix, stride in upload(np.transpose([families, radices, strides], (2, 0, 1)), device):
        digits = codes[members] * (members >= 0)[:, None]
        is_complete &= digits != radix[:, None].to(codes.dtype)
        keys.addcmul_(digits, stride[:, None])
    keys.mul_(is_complete).add_(torch.arange(codes.shape[1], device=device) % n_copies * size)
    each = (keys.new_ones((), dtype=torch.float64) if weights is None else weights).expand_as(keys)
    return tally(keys.flatten(), n_copies * size, each.flatten()).view(n_copies, size).sum(0)[1:]


@kernel
def _count(codes: np.ndarray, weights: Floats, families: Int32, radices: Int32, ends: np.ndarray) -> Floats:
    """An incomplete row has the key -1, and goes to a spare cell."""
    counts, keys, start = np.zeros(ends[-1] + 1), np.empty(codes.shape[1], np.int32), 0
    for index, members in enumerate(families):
        for row in range(len(keys)):
            keys[row] = start
        size = 1
        for place, member in enumerate(members):
            if member >= 0:
                column, missing, stride = codes[member], radices[index, place], int32(size)
                for row in range(len(keys)):
                    is_lacking = (column[row] == missing) | (keys[row] < 0)
                    keys[row] = int32(-1) if is_lacking else int32(keys[row] + int32(column[row]) * stride)
                size *= missing
        for row in range(len(keys)):
            counts[uint64(keys[row] + 1)] += weights[row] if len(weights) else 1.0
        start = ends[index]
    return counts[1:]
