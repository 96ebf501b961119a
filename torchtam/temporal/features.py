"""A table's variables as the series that are regressed: without what time explains, and with their curves."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Flags, Int64
from torchtam.data.kinds import UNDECIDED
from torchtam.data.table import Table
from torchtam.preprocessing.type_selection import recast
from torchtam.temporal.background import UNIT_ROOT, Background, Finding
from torchtam.temporal.curves import useful_curves
from torchtam.temporal.lags import own_memory
from torchtam.temporal.patterns import FEE, Clock
from torchtam.temporal.regression import log_tail

MAX_LEVELS = 16
_HEAVY_TAILS = 3.5
"""The kurtosis of a series' surprises from which its noise variance is never trusted to be constant."""
_VARIANCE_BLOCKS = 16
_EXPLAINED = 1e-8
"""With less than this share of its variance left, a series is a function of time."""


class Features(NamedTuple):
    values: Tensor
    """[features, rows]: level indicators, measurements, then curves of those. Zero in incomplete rows."""
    settled: Flags
    """[rows]: those that are complete, and not next to a level shift."""
    owners: Int64
    """The node of each feature."""
    n_responses: int
    """The features before the curves."""
    uneven: Flags
    """[nodes]: those whose noise variance may change."""
    drifting: Flags
    """[nodes]: those that have a unit root."""
    kept: float
    """The share of the rows' freedom that was not spent on time."""
    findings: list[Finding]
    """By node."""
    told_by_time: Flags
    """[nodes]: those of which nothing is left."""


def read_counts(table: Table) -> Table:
    """Numbers are counts, and not codes, if they are many or thin out towards the largest."""
    counts = set()
    for row, column in enumerate(table.columns[position] for position in table.positions("categorical")):
        levels = column.levels
        if column.reason in UNDECIDED and len(levels) > 3:
            is_rare = 4 * len(levels) * int((table.codes[row] == len(levels) - 1).sum()) < table.n_rows
            if len(levels) > MAX_LEVELS or (is_rare and levels[0] >= 0 and levels[-1] < 3 * len(levels)):
                counts.add(row)
            continue
        if len(levels) > MAX_LEVELS:
            raise ValueError(
                f"Column {column.name!r} has {len(levels)} levels, and a categorical series may have "
                f"{MAX_LEVELS}. Merge levels or drop it."
            )
    return recast(table, set(), counts)


def features_of(table: Table, complete: Flags, clock: Clock, lags: int) -> Features:
    """`clock` is that of the complete rows, and curved effects are looked for over `lags` steps."""
    blocks = [
        codes == torch.arange(1, levels, device=table.device)[:, None]
        for codes, levels in zip(table.codes, table.n_levels, strict=True)
    ]
    widths = [len(block) for block in blocks] + [1] * len(table.values)
    owners, n_indicators = np.arange(len(widths)).repeat(widths), sum(widths[: len(blocks)])
    rows = slice(None) if complete.all() else torch.as_tensor(complete, device=table.device)
    raw = torch.cat([block.double() for block in (*blocks, table.values)])[:, rows]
    background = Background(centered := _standardize(raw), clock)
    is_logged = _find_multiplicative(raw, background) & (
        torch.arange(len(raw), device=raw.device) >= n_indicators
    )
    if is_logged.any():
        centered[is_logged] = _standardize(_take_logarithms(raw[is_logged]))
        background = Background(centered, clock)
        background.findings.append(Finding("multiplicative patterns", is_logged.cpu().numpy()))
    raw = centered
    left, surprises = background.fit.left, background.fit.surprises
    is_left = (
        torch.linalg.vector_norm(left, dim=1) ** 2 > _EXPLAINED * torch.linalg.vector_norm(raw, dim=1) ** 2
    )
    if not is_left.all():
        left, surprises = left * is_left[:, None], surprises * is_left[:, None]
    curves, of_measured = useful_curves(left[n_indicators:], surprises, lags)
    values = raw.new_zeros(len(left) + len(curves), table.n_rows)
    values[: len(left), rows], values[len(left) :, rows] = left, curves

    def nodes(flags: Flags) -> Flags:
        return np.bincount(owners, flags) > 0

    heavy, changing = (nodes(x) for x in _unsteady(surprises, background.fit.memory.usable))
    is_categorical = np.arange(len(widths)) < len(blocks)
    findings = [Finding(what, nodes(series)) for what, series in background.findings]
    findings += [Finding("a changing variance", changing)] * bool(changing.any())
    settled = complete.copy()
    settled[complete] = background.settled()
    return Features(
        values,
        settled,
        np.r_[owners, of_measured + len(blocks)],
        len(owners),
        is_categorical | heavy | changing,
        nodes(background.fit.forgettings < UNIT_ROOT),
        1 - background.size / raw.shape[1],
        findings,
        ~nodes(is_left.cpu().numpy()),
    )


def _standardize(values: Tensor) -> Tensor:
    """Return each row of `values` centered, and scaled into [-1, 1]."""
    centered = values - values.mean(1, keepdim=True)
    return centered.div_(centered.abs().amax(1, keepdim=True).clamp(min=1e-300))


def _take_logarithms(values: Tensor) -> Tensor:
    """Return the logarithm of each nonnegative row of `values`, offset by its smallest positive value."""
    smallest = values.where(values > 0, values.amax(1, keepdim=True)).amin(1, keepdim=True)
    return (values + smallest * (values == 0).any(1, keepdim=True)).clamp(min=1e-300).log()


def _find_multiplicative(values: Tensor, background: Background) -> Tensor:
    """Return [series]: whether the patterns of `background` fit each row of `values` better in logarithms.

    The Gaussian likelihoods of the innovations are compared (Box and Cox 1964). Skewed noise also favours
    logarithms, so the noise must in addition grow with the level that the patterns give.
    """
    is_multiplicative = (values.amin(1) >= 0) & bool(background.findings)
    if not is_multiplicative.any():
        return is_multiplicative
    fit, rows = background.fit, is_multiplicative.nonzero()[:, 0]
    usable = torch.as_tensor(fit.memory.usable, device=values.device)
    logarithms = _take_logarithms(values[rows])
    centered = logarithms - logarithms.mean(1, keepdim=True)
    residuals = background.remove(centered)
    log_noise = own_memory(residuals, fit.clock.depth).noise * (2 * logarithms[:, usable].mean(1)).exp()
    scales = (values[rows] - values[rows].mean(1, keepdim=True)).abs().amax(1)
    levels = (centered - residuals)[:, usable]
    levels = levels - levels.mean(1, keepdim=True)
    squares = fit.surprises[rows][:, usable].square()
    # Variance in proportion to the level, as of Poisson counts, must fit better than a constant one.
    grows = (squares * (-levels).exp()).sum(1) < squares.sum(1)
    is_multiplicative[rows] = grows & (log_noise < fit.memory.noise[rows] * scales**2)
    return is_multiplicative


def _unsteady(surprises: Tensor, usable: Flags) -> tuple[Flags, Flags]:
    """[series]: those with heavy tails, and those whose variance differs between stretches of the rows."""
    size = int(usable.sum()) // _VARIANCE_BLOCKS
    rows = torch.as_tensor(np.flatnonzero(usable)[: size * _VARIANCE_BLOCKS], device=surprises.device)
    squares = surprises.square().index_select(1, rows)
    means = squares.view(len(squares), _VARIANCE_BLOCKS, size).mean(2)
    fourth = squares.square_().mean(1)
    within = (fourth - means.square().mean(1)).clamp(min=1e-6)
    between = (size * (_VARIANCE_BLOCKS - 1) * means.var(1) / within).cpu().numpy()
    heavy = (fourth / means.mean(1).square() > _HEAVY_TAILS).cpu().numpy()
    return heavy, log_tail(between, _VARIANCE_BLOCKS - 1) < -FEE - np.log(10 * len(squares))
