"""Local independence tests by regression, all read from one Gram matrix.

b's next value is regressed on features of C's past, and features of a's past are tested. One factorisation
per (b, C), by the sweeps that score the families of a table, tests every a. The classical test assumes a
constant noise variance. Where that is in doubt, its rejections must be confirmed by a score test with a
sandwich variance, which reads the rows again.
"""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Flags, Floats, Int64
from torchtam.compiled import int64, kernel, step
from torchtam.information.regression import DETERMINED, Gram, Work, allocate, append, begin, solve, sweep
from torchtam.information.tails import chi_square_log_tail

MIN_RESIDUAL_ROWS = 10
UNIT_ROOT_DEGREES = 2
"""By chance, one random walk explains this much more of another than a stationary series would."""
CONFIRM_BELOW = np.log(0.1)
CONFIRM_TERMS = 64


class Tests(Protocol):
    n_nodes: int

    def log_p(self, targets: Int64, given: Flags) -> Floats:
        """[queries, nodes]: log p-values of "the target is locally independent of this node".

        `given` is [queries, nodes] and includes each query's target. A given node's entry is 0.
        """
        ...

    def evident(self, threshold: float) -> Flags:
        """[target, node]: predictors known without a search, or that a search one at a time would miss."""
        ...


class NodeColumns(NamedTuple):
    """Which columns of the Gram matrix belong to each node: [nodes, any width], padded with -1."""

    history: Int64
    """The node's past when it is given. It reaches further back than `tested`."""
    tested: Int64
    response: Int64
    """Adjacent columns."""
    always: Int64
    """[columns] in every regression, such as the intercept."""


Products = Callable[[int, Int64, Floats], tuple[Tensor, Tensor]]
"""(target, columns, the target's coefficients on them) to ([columns, rows], residuals [responses, rows])."""


class RegressionTests:
    def __init__(
        self,
        gram: Floats,
        n_rows: float,
        layout: NodeColumns,
        uneven: Flags,
        rows: Products,
        *,
        kept: float = 1,
    ) -> None:
        """`uneven` marks the targets whose noise variance may change, for which `rows` is called.

        `kept` is the share of the rows' freedom that was not spent on what time explains.
        """
        self.n_nodes = len(layout.history)
        self.known_predictors = np.zeros((self.n_nodes,) * 2, bool)
        self.drifting = np.zeros(self.n_nodes, bool)
        """The nodes that have a unit root."""
        self.inflation = np.ones((self.n_nodes,) * 2)
        """[target, node]: the factor by which rates that rise together inflate the classical statistic."""
        self._n_rows, self._kept, self._uneven, self._rows = n_rows * kept, kept, uneven, rows
        self._layout = NodeColumns(*map(np.ascontiguousarray, layout))
        self._n_tested, widths = (layout.tested >= 0).sum(1), (layout.response >= 0).sum(1)
        self._gram = plain_gram(gram, layout.response[:, 0], widths, widths, n_rows)
        self._roots = [
            _whiten(self._gram.matrix, slice(start, start + width))
            for start, width in zip(self._gram.start, widths, strict=True)
        ]

    def add_columns(self, columns: Int64) -> "RegressionTests":
        """Return tests in which each node also has its entry of `columns` [nodes], unless that is -1."""
        other, layout = copy(self), self._layout
        other._layout = layout._replace(
            history=np.column_stack([layout.history, columns]),
            tested=np.column_stack([layout.tested, columns]),
        )
        other._n_tested = self._n_tested + (columns >= 0)
        return other

    def log_p(self, targets: Int64, given: Flags) -> Floats:
        targets, given = np.ascontiguousarray(targets), np.ascontiguousarray(given)
        layout, n_tested, n_responses = self._layout, self._n_tested, self._gram.width[targets, None]
        n_known = len(layout.always) + layout.history.shape[1] * int(given.sum(1).max(initial=0))
        work = allocate(self._gram, n_known + 1, layout.tested.size)
        shares, depths = _explained(self._gram, work, layout, targets, given, ~given)

        # Wilks' statistic with Bartlett's correction, which for one response is all but the F-test.
        spare = self._n_rows - depths[:, None] - n_tested
        rank = np.minimum(n_tested, n_responses)
        multiplier = (spare + (n_tested - n_responses - 1) / 2) * rank / self.inflation[targets]
        statistic = -multiplier * np.log1p(-(shares / rank).clip(max=1 - 1e-15))
        degrees = n_tested * n_responses + UNIT_ROOT_DEGREES * np.outer(self.drifting[targets], self.drifting)
        log_p = log_tail(statistic * (spare >= MIN_RESIDUAL_ROWS), degrees)

        doubted = (log_p < CONFIRM_BELOW) & self._uneven[targets, None]
        at_once = max(1, CONFIRM_TERMS // (layout.tested.shape[1] * layout.response.shape[1]))
        for query in np.flatnonzero(doubted.any(1)):
            found = np.flatnonzero(doubted[query])
            for sources in np.split(found, range(at_once, len(found), at_once)):
                statistic = self._robust(work, targets[query], given[query], sources)
                robust = log_tail(statistic, degrees[query, sources])
                log_p[query, sources] = np.maximum(log_p[query, sources], robust)
        return log_p

    def evident(self, threshold: float) -> Flags:
        return self.known_predictors

    def _robust(self, work: Work, target: int, given: Flags, sources: Int64) -> Floats:
        """The score statistics with a sandwich variance."""
        gram, layout, asked = self._gram, self._layout, np.zeros((1, self.n_nodes), bool)
        asked[0, sources] = True
        _, (k,) = _explained(gram, work, layout, np.array([target]), given[None], asked)
        r, tested = gram.width[target], layout.tested[sources].ravel()
        is_real, first = tested >= 0, r + len(layout.always) + (layout.history[given] >= 0).sum()
        pivots, slots = work.pivots[:k], np.r_[:r, first - 1 + is_real.cumsum()]
        known, fitted, parts = work.terms[pivots], work.terms[slots], work.factor[:k, slots]
        score = gram.matrix[np.ix_(fitted[r:], fitted[:r])] - parts[:, r:].T @ parts[:, :r]
        slopes = np.linalg.solve(work.factor[:k, pivots], parts) / gram.scales[known, None]
        # From the Gram matrix's units back to those of the rows.
        units = self._roots[target] * gram.scales[fitted[:r]]
        score = score @ units * (gram.scales[fitted[r:]] * is_real)[:, None]

        features, residuals = self._rows(target, np.r_[known, fitted[r:]], slopes[:, :r] @ units)
        away = features.new_tensor(slopes[:, r:] * gram.scales[fitted[r:]])
        surprises = torch.addmm(features[k:], away.T, features[:k], alpha=-1)
        terms = (surprises[:, None] * residuals).view(len(sources), -1, features.shape[1])
        variance, score = (terms @ terms.mT).cpu().numpy(), score.reshape(len(sources), -1)
        unit = is_real.repeat(r).reshape(score.shape) / np.sqrt(np.einsum("sii->si", variance).clip(1e-200))
        variance = variance * unit[:, None] * unit[:, :, None] + DETERMINED * np.eye(score.shape[1])
        statistic = (score * unit * np.linalg.solve(variance, (score * unit)[..., None])[..., 0]).sum(1)
        return statistic * self._kept


def plain_gram(
    products: Floats, start: Int64, width: Int64, n_leading: Int64, n_rows: float, fee: float = 0
) -> Gram:
    """Sums of products as a `Gram` without warps or interactions. `fee` is in nats."""
    d, variances = len(start), products.diagonal().copy()
    scales = np.sqrt(np.where(variances > 0, variances, 1))
    return Gram(
        matrix=np.ascontiguousarray(products / scales / scales[:, None]),
        means=np.zeros_like(scales),
        scales=scales,
        variances=variances,
        start=start.astype(np.int32),
        width=width.astype(np.int32),
        is_nominal=n_leading > 1,
        n_leading=n_leading.astype(np.int32),
        freedom=n_leading.astype(float),
        slopes=np.zeros((d, 0, 0)),
        shares=np.zeros((d, 0)),
        n_bins=np.zeros(d, np.int32),
        first_product=np.zeros(d + 1, np.int32),
        products=np.empty((0, 4), np.int32),
        fees=np.full(d, fee / n_rows),
        n_rows=float(n_rows),
    )


def log_tail(statistic: Floats, degrees: Floats | Int64 | float) -> Floats:
    """Of the chi-square distribution."""
    return chi_square_log_tail(*(torch.from_numpy(np.array(x, float)) for x in (statistic, degrees))).numpy()


def flagged(members: Flags) -> Int64:
    """The positions set in each row, padded with -1."""
    positions = np.where(members, np.arange(members.shape[1]), -1)
    return -np.sort(-positions)[:, : members.sum(1).max()]


def _whiten(matrix: Floats, block: slice) -> Floats:
    """Make these terms uncorrelated, in place, as `sweep` needs of responses. Returns the way back."""
    if block.stop - block.start == 1:
        return np.ones((1, 1))
    variances, axes = np.linalg.eigh(matrix[block, block])
    roots = np.sqrt(variances.clip(DETERMINED))
    matrix[block] = (axes / roots).T @ matrix[block]
    matrix[:, block] = matrix[:, block] @ (axes / roots)
    return (axes * roots).T


@kernel
def _explained(
    gram: Gram, work: Work, layout: NodeColumns, targets: Int64, given: Flags, asked: Flags
) -> tuple[Floats, Int64]:
    """[queries, nodes]: the share of what is left of the target that each asked node explains.

    Also the rank of each query's regression. The last one stays in `work`.
    """
    shares, depths = np.zeros(given.shape), np.zeros(len(targets), np.int64)
    firsts, widest = np.empty(given.shape[1] + 1, np.int64), layout.tested.shape[1]
    room = np.empty((2 * widest + 1, widest))
    work.scale[0] = 1
    for query, target in enumerate(targets):
        n_terms = append(work, int64(0), gram.start[target], gram.start[target] + gram.width[target])
        n_terms = _extend(work, n_terms, layout.always)
        for node in range(given.shape[1]):
            if given[query, node]:
                n_terms = _extend(work, n_terms, layout.history[node])
        firsts[0] = n_terms
        for node in range(given.shape[1]):
            if asked[query, node]:
                n_terms = _extend(work, n_terms, layout.tested[node])
            firsts[node + 1] = n_terms

        n_responses, depth, noise = begin(gram, work, target, n_terms), int64(0), 0.0
        for slot in range(n_responses, firsts[0]):
            if work.left[slot] > DETERMINED:
                sweep(gram, work, slot, depth, n_terms, n_responses)
                depth += 1
        depths[query] = depth
        for slot in range(n_responses):
            noise = max(noise, work.left[slot])
        for node in range(given.shape[1] if noise > DETERMINED else 0):
            shares[query, node] = _share(gram, work, room, firsts[node : node + 2], depth, n_responses)
    return shares, depths


@step
def _extend(work: Work, n_terms: int, columns: Int64) -> int:
    for column in columns:
        if column >= 0:
            work.terms[n_terms] = column
            n_terms += 1
    return n_terms


@step
def _share(gram: Gram, work: Work, room: Floats, slots: Int64, depth: int, n_responses: int) -> float:
    """What the terms in this range of slots would explain together."""
    first, size, share = slots[0], slots[1] - slots[0], 0.0
    left, system, pull = room[:size], room[size : 2 * size], room[-1]
    for a in range(size):
        for b in range(a + 1):
            total = gram.matrix[work.terms[first + a], work.terms[first + b]]
            for row in range(depth):
                total -= work.factor[row, first + a] * work.factor[row, first + b]
            left[a, b] = total
    for response in range(n_responses):
        for a in range(size):
            pull[a] = work.pull[response, first + a]
            for b in range(a + 1):
                system[a, b] = left[a, b]
        share += solve(system, pull, size)
    return share
