"""The curves of measured series that predict some series beyond their straight line.

They are the functions that `learn` gives a column, and join by the same forward selection. So a system
whose effects are linear keeps the linear tests, and all of their power.
"""

import math

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats, Int64
from torchtam.counting.design import Design
from torchtam.data.table import Column, Table
from torchtam.information.regression import regress
from torchtam.temporal.regression import plain_gram

_FLUKES = 0.005
"""The chance that linear data get any curve."""
_FEE = 4.0
"""Nats for each function of a curve."""
_PROBES = 4
_REACH = 2.6


def useful_curves(measured: Tensor, surprises: Tensor, lags: int) -> tuple[Tensor, Int64]:
    """[curves, rows], and the series of `measured` [series, rows] that each is a function of.

    `surprises` is [targets, rows]: what each target's own past does not predict.
    """
    n_rows, fee = (
        measured.shape[1],
        math.log(_PROBES * max(len(measured), 1) * len(surprises) * lags / _FLUKES),
    )
    with torch.autocast(measured.device.type, enabled=False):
        bent = _bends(measured, surprises, lags) > 2 * fee
    if not len(sources := np.flatnonzero(bent.any((0, 1)))):
        return measured[:0], sources
    columns = tuple(Column(int(source), "continuous", "") for source in sources)
    table = Table(columns, measured.new_empty((0, n_rows), dtype=torch.uint8), measured[sources])
    design = Design(table, linear=False)
    terms = torch.cat([chunk.terms for chunk in design.chunks()]).view(n_rows, len(sources), design.size)

    chosen = np.zeros(terms.shape[1:], bool)
    for back, target in np.argwhere(bent.any(2)).tolist():
        suspects = np.flatnonzero(bent[back, target, sources])
        rows = torch.cat(
            [surprises[target, back + 1 :, None], terms[: -back - 1, suspects].flatten(1)], 1
        ).double()
        widths = np.array([1, *[design.size] * len(suspects)])
        products = (rows.T @ rows).cpu().numpy()
        gram = plain_gram(products, widths.cumsum() - widths, widths, np.ones_like(widths), n_rows, _FEE)
        places, functions = np.divmod(regress(gram, 0, range(1, len(widths))).terms - 1, design.size)
        chosen[suspects[places], functions] = functions > 0
    return terms.flatten(1)[:, np.flatnonzero(chosen)].T.double(), sources[chosen.nonzero()[0]]


def _bends(measured: Tensor, surprises: Tensor, lags: int) -> Floats:
    """[lags, targets, sources]: the largest chi-square of a few cosines, beyond the straight line.

    This look spares linear series the sorting that proper curves need. Its variance is a sandwich, which
    outliers cannot fool.
    """
    d, n_rows = measured.shape
    lines = torch.nn.functional.normalize(measured.float())[:, None]
    angles = (lines * (n_rows**0.5 / _REACH)).clamp_(-1, 1).add_(1).mul_(math.pi / 2)
    probes = (angles * torch.arange(1, _PROBES + 1, device=lines.device)[:, None]).cos_()
    probes = (
        probes.sub_(probes.mean(2, keepdim=True)).addcmul_(probes @ lines.mT, lines, value=-1).flatten(0, 1)
    )
    later = torch.cat([torch.nn.functional.pad(surprises[:, lag:], (0, lag)) for lag in range(1, lags + 1)])
    scores = (later @ probes.T).square_()
    scores /= later.square_() @ probes.square_().T + 1e-6 * n_rows
    return scores.view(lags, len(surprises), d, _PROBES).amax(3).cpu().numpy()
