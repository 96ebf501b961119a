"""The multinomial logistic likelihood of a nominal target, by Newton's method on every row.

No moments suffice for it, and a sample of the rows misleads the search by far more than an edge costs. The
likelihood is <B, S> - mean ln sum exp(B z), for terms z made white and their sums S over each class.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from torchtam.arrays import Floats, Singles
from torchtam.compiled import inner_kernel, int64, kernel, reordered_step, step
from torchtam.counting.design import Chunk, Design
from torchtam.data.limits import check_memory
from torchtam.information.regression import Gram, Work, solve

MOST_COEFFICIENTS = 64
_LONG = 10_000
_RIDGE = 0.05
"""Over the number of rows. It gives separable classes a finite optimum."""
_NEWTON_STEPS = 25
_QUICK = 1 / 16
"""The share of what was left to gain that a good step leaves."""
_BLOCK = 512
_FIRST_ROWS = 2048
"""A long table is fitted on its first rows first, which spares most steps on the rest."""


class Rows(NamedTuple):
    terms: Singles
    """[terms, rows]. If empty, no logistic model is fitted."""
    weights: Singles
    is_bounded: bool = True
    """Whether a nominal target's information stays below its entropy. Wilks's lambda itself does not."""


NO_ROWS = Rows(np.empty((0, 0), np.float32), np.empty(0, np.float32))


def rows_of(design: Design, chunks: Iterable[Chunk], gram: Gram) -> list[Rows]:
    """For the targets of each experiment."""
    if not gram.is_nominal.any():
        return [NO_ROWS] * len(design.sizes)
    # Where a typical family of four parents is too large anyway, a long table is not read for the others.
    if (
        design.n_rows > _LONG
        and np.median(gram.freedom[gram.is_nominal]) * 4 * gram.freedom.mean() > MOST_COEFFICIENTS
    ):
        return [NO_ROWS] * len(design.sizes)
    check_memory(4 * len(gram.matrix) * design.n_rows, "regressing categories on measurements")
    array = np.empty((len(gram.matrix), design.n_rows), np.float32)
    for chunk in chunks:
        torch.from_numpy(array)[:, chunk.rows] = chunk.terms.T
    return [
        Rows(array, np.ones(design.n_rows, np.float32) if weights is None else weights.float().cpu().numpy())
        for weights in map(design.study.counting, range(len(design.sizes)))
    ]


@kernel
def class_shares(gram: Gram, target: int) -> tuple[Floats, float]:
    """Of a nominal target's classes, and their entropy."""
    shares, entropy = np.ones(int64(gram.freedom[target]) + 1), 0.0
    for level in range(len(shares)):
        if level < len(shares) - 1:
            shares[level] = gram.means[gram.start[target] + level]
            shares[-1] -= shares[level]
        shares[level] = max(shares[level], 1e-12)
        entropy -= shares[level] * math.log(shares[level])
    return shares, entropy


@inner_kernel
def logistic(gram: Gram, rows: Rows, work: Work, target: int, depth: int, shares: Floats) -> float:
    """The log likelihood per row on the first pivots of `work`. The last class has logit zero."""
    size, n_logits, n_rows = depth + 1, len(shares) - 1, rows.terms.shape[1]
    white, scratch = np.empty((size, n_rows), np.float32), np.empty((n_logits + 3, _BLOCK), np.float32)
    vectors, systems = np.zeros((4, n_logits * size)), np.empty((2, n_logits * size, n_logits * size))
    null, at, move, gradient = vectors[0], vectors[1], vectors[2], vectors[3]
    _whiten(gram, rows, work, white)
    labels = rows.terms[gram.start[target] : gram.start[target] + n_logits]
    # Newton's first step has a closed form, shortened for rare classes.
    for term in range(depth):
        last = 0.0
        for logit in range(n_logits):
            total = work.factor[term, logit] * gram.scales[gram.start[target] + logit]
            at[logit * size + term + 1], last = total / shares[logit], last - total
        for logit in range(n_logits):
            at[logit * size + term + 1] -= last / shares[-1]
    entropy = -shares[-1] * math.log(shares[-1])
    for logit in range(n_logits):
        entropy -= shares[logit] * math.log(shares[logit])
        null[logit * size] = at[logit * size] = math.log(shares[logit] / shares[-1])

    best, forecast, is_stale = 0.0, 0.0, True
    for stop in (max(_FIRST_ROWS, n_rows // 16) * (n_rows >= 2 * _FIRST_ROWS), n_rows):
        for index in range(len(at)):
            move[index] = at[index] - null[index]
        worth = _total(rows.weights[:stop])
        best, reach, forecast = -entropy - (1e-6 if stop == n_rows else 0.05), 1.0, np.inf
        for _ in range(_NEWTON_STEPS if worth else 0):
            # The Hessian costs most, so the last one serves for as long as steps with it converge quickly.
            wanted = systems[0][: len(at) * (is_stale or stop < 2 * _FIRST_ROWS)]
            value = _evaluate(at, white, labels, rows.weights[:stop], worth, scratch, gradient, wanted)
            if value >= best:
                before, best, reach = forecast, value, 1.0
                forecast = _newton(systems, gradient, move)
                is_stale = forecast > before * _QUICK
            else:
                reach, is_stale = -abs(reach) / 2, True
            for index in range(len(at)):
                at[index] += reach * move[index]
            if reach == 1 and forecast * worth < (0.5 if stop == n_rows else len(at)):
                is_stale = False
                break
    return min(best + min(forecast, 0.5 / gram.n_rows), 0)


@step
def _newton(systems: Floats, gradient: Floats, move: Floats) -> float:
    """Fill `move` and return what it should gain. The first system is kept, and the second worked in."""
    for row in range(len(move)):
        move[row] = gradient[row]
        for column in range(row + 1):
            systems[1, row, column] = systems[0, row, column]
    return solve(systems[1], move, len(move)) / 2


@step
def _whiten(gram: Gram, rows: Rows, work: Work, white: Singles) -> None:
    """Ones, then each pivot less those before it."""
    for start in range(0, white.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        ones = white[0][block]
        for index in range(len(ones)):
            ones[index] = 1
        for slot in range(len(white) - 1):
            pivot, row = work.pivots[slot], white[slot + 1][block]
            term, norm = work.terms[pivot], 1 / work.factor[slot, pivot]
            source, mean, scale = (
                rows.terms[term][block],
                np.float32(gram.means[term]),
                np.float32(norm / gram.scales[term]),
            )
            for index in range(len(row)):
                row[index] = (source[index] - mean) * scale
            _combine(row, white[1 : slot + 1], int64(start), work.factor[:, pivot], -norm)


@step
def _evaluate(
    at: Floats,
    white: Singles,
    labels: Singles,
    weights: Singles,
    worth: float,
    scratch: Singles,
    gradient: Floats,
    system: Floats,
) -> float:
    """The likelihood per row. Fills the gradient and, if it has room, the negative Hessian's lower half."""
    size, n_rows, value = len(white), len(weights), 0.0
    for row in range(len(at)):
        ridge = _RIDGE * (row % size > 0)
        value, gradient[row] = value - ridge * at[row] ** 2 / 2, -ridge * at[row]
        for column in range(row + 1 if len(system) else 0):
            system[row, column] = ridge * (row == column)
    for start in range(0, n_rows, _BLOCK):
        stop = min(start + _BLOCK, n_rows)
        value += _predict(at, white, labels, weights[start:stop], int64(start), scratch)
        _differentiate(white, labels, weights[start:stop], int64(start), scratch, gradient, system)
    for row in range(len(at)):
        gradient[row] /= worth
    # The block of each two classes is symmetric, and only its lower half was summed.
    for row in range(len(system) - 1, -1, -1):
        for column in range(row + 1):
            shift = column % size - row % size
            system[row, column] = (
                system[row + shift, column - shift] if shift > 0 else system[row, column] / worth
            )
    return value / worth


@reordered_step
def _predict(
    at: Floats, white: Singles, labels: Singles, weights: Singles, start: int, chances: Singles
) -> float:
    """Fill a block's chances of each class but the last. Returns its log likelihood."""
    n_rows, zero = len(weights), np.float32(0)
    block, top, total, own = (
        slice(start, start + n_rows),
        chances[-1][:n_rows],
        chances[-2][:n_rows],
        chances[-3][:n_rows],
    )
    for index in range(n_rows):
        top[index] = own[index] = zero
    for logit in range(len(labels)):
        row, label = chances[logit][:n_rows], labels[logit][block]
        for index in range(n_rows):
            row[index] = zero
        _combine(row, white, start, at[logit * len(white) :], 1.0)
        for index in range(n_rows):
            top[index] = row[index] if row[index] > top[index] else top[index]
        for index in range(n_rows):
            own[index] += row[index] * label[index]
    for index in range(n_rows):
        total[index] = _exp(-top[index])
    for logit in range(len(labels)):
        row = chances[logit][:n_rows]
        for index in range(n_rows):
            row[index] = _exp(row[index] - top[index])
        _add(total, row, 1.0)
    value = 0.0
    for index in range(n_rows):
        value += weights[index] * (own[index] - top[index] - _log(total[index]))
    for logit in range(len(labels)):
        row = chances[logit][:n_rows]
        for index in range(n_rows):
            row[index] /= total[index]
    return value


@step
def _differentiate(
    white: Singles,
    labels: Singles,
    weights: Singles,
    start: int,
    chances: Singles,
    gradient: Floats,
    system: Floats,
) -> None:
    size, n_rows, block = len(white), len(weights), slice(start, start + len(weights))
    curvature, scaled = chances[-1][:n_rows], chances[-2][:n_rows]
    for a in range(len(labels)):
        own, label = chances[a], labels[a][block]
        for index in range(n_rows):
            scaled[index] = weights[index] * (label[index] - own[index])
        _add_dots(gradient[a * size :], scaled, white, start)
        for b in range(a + 1 if len(system) else 0):
            other, same = chances[b], np.float32(a == b)
            for index in range(n_rows):
                curvature[index] = weights[index] * own[index] * (same - other[index])
            for first in range(size):
                _multiply(scaled, curvature, white[first][block])
                _add_dots(system[a * size + first][b * size :], scaled, white[: first + 1], start)


@reordered_step
def _total(weights: Singles) -> float:
    total = 0.0
    for index in range(len(weights)):
        total += weights[index]
    return total


@reordered_step
def _add_dots(out: Floats, vector: Singles, rows: Singles, start: int) -> None:
    """Add the vector's product with each row, from column `start` on."""
    block, n_fours = slice(start, start + len(vector)), len(rows) // 4 * 4
    for at in range(0, n_fours, 4):
        a, b, c, d = rows[at][block], rows[at + 1][block], rows[at + 2][block], rows[at + 3][block]
        of_a = of_b = of_c = of_d = np.float32(0)
        for index in range(len(vector)):
            of_a, of_b = of_a + vector[index] * a[index], of_b + vector[index] * b[index]
            of_c, of_d = of_c + vector[index] * c[index], of_d + vector[index] * d[index]
        for place, total in enumerate((of_a, of_b, of_c, of_d)):
            out[at + place] += total
    for at in range(n_fours, len(rows)):
        out[at] += _dot(vector, rows[at][block])


@reordered_step
def _dot(first: Singles, second: Singles) -> float:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return float(total)


@reordered_step
def _combine(out: Singles, rows: Singles, start: int, weights: Floats, scale: float) -> None:
    """Add a weighted sum of the rows, from column `start` on. Four at a time spare reading `out` again."""
    block, n_fours = slice(start, start + len(out)), len(rows) // 4 * 4
    for at in range(0, n_fours, 4):
        a, b, c, d = rows[at][block], rows[at + 1][block], rows[at + 2][block], rows[at + 3][block]
        of_a, of_b = np.float32(scale * weights[at]), np.float32(scale * weights[at + 1])
        of_c, of_d = np.float32(scale * weights[at + 2]), np.float32(scale * weights[at + 3])
        for index in range(len(out)):
            out[index] += of_a * a[index] + of_b * b[index] + of_c * c[index] + of_d * d[index]
    for at in range(n_fours, len(rows)):
        _add(out, rows[at][block], scale * weights[at])


@reordered_step
def _add(out: Singles, other: Singles, weight: float) -> None:
    single = np.float32(weight)
    for index in range(len(out)):
        out[index] += single * other[index]


@step
def _multiply(out: Singles, first: Singles, second: Singles) -> None:
    for index in range(len(out)):
        out[index] = first[index] * second[index]


@reordered_step
def _exp(x: float) -> float:
    """For x <= 0, to within 1e-8. The library's own would be called one number at a time."""
    x = (x if x > -30.0 else -30.0) / 64
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    for _ in range(6):
        power *= power
    return power


@reordered_step
def _log(x: float) -> float:
    """Likewise, for x from 1 to MOST_COEFFICIENTS."""
    root = math.sqrt(math.sqrt(np.float64(x)))
    ratio = (root - 1) / (root + 1)
    series = 0.0
    for order in range(15, 0, -2):
        series = series * ratio * ratio + 1 / order
    return 8 * ratio * series
