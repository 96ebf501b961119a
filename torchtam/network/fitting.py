"""Estimating families, in the form that the search scored them in, from the rows that count for each."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.counting.basis import MOST_BINS, normal_quantile
from torchtam.data.study import tally
from torchtam.data.table import Table
from torchtam.information.noise import noise_sizes, spread_terms
from torchtam.information.observed import LocalGram, ObservedSource
from torchtam.information.regression import WARP_FEE, regress
from torchtam.information.source import Family
from torchtam.network.counts import OwnRows, frequencies, own_sample, strata_of, tabulate
from torchtam.network.families import Categorical, Gaussian, Mechanism, Ordinal, Regression
from torchtam.network.strata import Strata
from torchtam.network.terms import Curve, Terms, Warp, export_terms, line

_WARP_NATS = WARP_FEE * MOST_BINS
_MAX_TIED_FRACTION = 0.05
"""A flexible density would collapse onto a value that more of the rows share."""
_MAX_LOSS = 1e3
"""Per row. It stands in for an overflow, so that the line search steps back."""
_TOLERANCE_NATS = 1e-4
"""Of the whole log likelihood, and relative where a row has over one nat. Far below a standard error."""
_LEAST_DEVIATION = 1e-7
"""As a share of a column's. It keeps the density of an exact relation finite."""


def fit_regressions(
    table: Table,
    source: ObservedSource,
    families: Sequence[Family],
    prior: float,
    *,
    exact: bool,
    originals: Mapping[int, int] | None = None,
) -> list[Mechanism]:
    """`families` are in the table's variables, and the results in the positions of its columns.

    Closed forms come from the source's moments. If `exact`, the noise's size may change, and what is not
    least squares is improved to the maximum of the likelihood. `originals` maps the position of a continuous
    copy of an ordinal parent to that parent, which the results read in its stead.
    """
    completed, results = source.completed, list[Mechanism]()
    sizes = noise_sizes(completed.terms, completed.grams, families) if exact and completed.is_curved else None
    groups = [(target, tuple(sorted((target, *parents)))) for target, parents in families]
    for index, ((target, parents), part) in enumerate(zip(families, source.parts(groups), strict=True)):
        fit = _Fit(table, source, part, target, parents, prior, originals or {})
        if target not in completed.terms.design.measured:
            family = fit.categorical()
            if exact and family.slopes is not None:
                _maximise(family, fit.node, fit.sample(), prior)
            results.append(family)
            continue
        gram = completed.grams.of(target)
        spreading = [] if sizes is None else spread_terms(gram, target, parents, sizes[index])[0]
        gaussian = fit.gaussian(spreading)
        if exact and parents and gaussian.warp:
            unwarped = part._replace(gram=part.gram._replace(n_bins=0 * part.gram.n_bins))
            plain = _Fit(table, source, unwarped, target, parents, prior, originals or {}).gaussian(spreading)
            gaussian = _review_warp(gaussian, plain, fit.node, fit.sample(), prior)
        elif spreading:
            _maximise(gaussian, fit.node, fit.sample(), prior)
        results.append(gaussian)
    return results


def _review_warp(warped: Gaussian, plain: Gaussian, node: int, sample: OwnRows, prior: float) -> Gaussian:
    """Return `warped`, or `plain` if its noise explains the data better than a warp does.

    Noise that is heteroscedastic, skewed or long-tailed earns a warp too, which would bend linear effects.
    """
    if warped.spread is None:
        likelihood = _compute_log_likelihood(warped, node, sample)
    else:
        likelihood = _maximise(warped, node, sample, prior)
        if _maximise(plain, node, sample, prior) >= likelihood - _WARP_NATS:
            return plain
    column = sample.cells[node]
    if column.unique(return_counts=True)[1].max() > _MAX_TIED_FRACTION * len(column):
        return warped
    plain.noise_shape = torch.nn.Parameter(plain.log_scale.new_zeros(2))
    return plain if _maximise(plain, node, sample, prior) > likelihood else warped


def _compute_log_likelihood(family: Regression, node: int, sample: OwnRows) -> float:
    densities = family.log_prob(sample.cells[node], sample.cells).detach()
    return float(densities.sum() if sample.weights is None else densities @ sample.weights)


class _Fit:
    def __init__(
        self,
        table: Table,
        source: ObservedSource,
        part: LocalGram,
        target: int,
        parents: tuple[int, ...],
        prior: float,
        originals: Mapping[int, int],
    ) -> None:
        self._table, self._source, self._gram, self._terms = table, source.completed, part.gram, part.terms
        self._target, self._prior, positions = target, prior, table.variables
        nodes = {parent: originals.get(positions[parent], positions[parent]) for parent in parents}
        order = sorted(parents, key=lambda parent: (not table.columns[nodes[parent]].levels, nodes[parent]))
        self.node, self._parents = positions[target], {parent: nodes[parent] for parent in order}
        members = sorted((target, *parents))
        own = members.index(target)
        self._own = part.gram.start[own] + np.arange(part.gram.width[own])
        self._model = regress(part.gram, own, [members.index(parent) for parent in sorted(parents)])

    def sample(self) -> OwnRows:
        return own_sample(self._table, self.node, list(self._parents.values()))

    def gaussian(self, spreading: list[int]) -> Gaussian:
        design, gram, model = self._source.terms.design, self._gram, self._model
        own = self._own[model.scale != 0]
        knots, functions = design.tabulate(self._target, self._terms[own], own[:0])
        assert knots is not None
        heights = ((functions - gram.means[own]) / gram.scales[own]) @ model.scale[model.scale != 0]
        warp, origin, unit = None, 0.0, 1.0
        if len(knots) > 2:
            warp = Warp(self._tensor(heights), self._tensor(knots))
        else:
            origin, unit = line(heights.tolist(), knots.tolist())
        slopes = unit * model.weights / gram.scales[model.terms]
        intercept = origin - slopes @ gram.means[model.terms]
        slope_of = dict(zip(self._terms[model.terms].tolist(), slopes, strict=True))
        terms, order = self._export_terms(list({*slope_of, *spreading}))
        slopes = np.array([slope_of.get(term, 0.0) for term in order])
        regressors: Terms | list[int] = terms
        if not spreading and (lines := terms.lines()):  # then the slopes are in the columns' own units
            regressors, intercept, slopes = terms.parents, intercept + slopes @ lines[0], slopes * lines[1]
        spare = gram.n_rows / max(gram.n_rows - min(self._prior, 1) * (len(slope_of) + 1), 1)
        # A fit without residual degrees of freedom is exact by construction, and says nothing of the noise.
        is_saturated = self._prior > 0 and gram.n_rows < len(slope_of) + 1.5
        deviation = 1.0 if is_saturated else max(model.deviation, _LEAST_DEVIATION)
        log_scale = math.log(unit * deviation * math.sqrt(spare))
        normal = self._tensor([float(intercept)]), self._tensor(slopes[None]), self._tensor([log_scale])
        if not spreading:
            return Gaussian(Strata([], []), regressors, *normal, warp)
        spread_of = self._tensor([order.index(term) for term in spreading])
        return Gaussian(Strata([], []), regressors, *normal, warp, spread_of.long(), 0 * spread_of)

    def categorical(self) -> Categorical | Ordinal:
        column, model = self._table.columns[self.node], self._model
        factors = [node for node in self._parents.values() if self._table.columns[node].levels]
        if (
            len(model.terms)
            and len(column.levels) > 1
            and (column.ordered or not self._source.prefers_table(self._target, tuple(self._parents)))
        ):
            factors = []
        elif len(factors) == len(self._parents):
            return tabulate(self._table, self.node, factors, self._prior)
        terms, order = self._export_terms(self._terms[model.terms].tolist())
        chosen = np.array([self._terms.tolist().index(term) for term in order], int)
        cells, weights = self.sample()
        shares = frequencies(tally(cells[self.node], len(column.levels), weights)[None], 1.0)
        if column.ordered:
            return Ordinal(terms, *map(self._tensor, self._probit(chosen, shares[0].cpu().numpy())))
        logits, slopes = map(self._tensor, self._discriminant(chosen, shares[0].cpu().numpy()))
        strata, target = strata_of(self._table, self.node, factors, cells), cells[self.node]
        # Each stratum's logits move so that it expects its own counts.
        rows, chances = (
            strata.rows(cells, len(target), target.device),
            (logits + terms(cells) @ slopes).softmax(1),
        )
        chances = chances if weights is None else chances * weights[:, None]
        expected = chances.new_zeros(strata.n_rows, len(logits)).index_add_(0, rows, chances)
        counts = tally(rows * len(logits) + target, expected.numel(), weights).view_as(expected)
        return Categorical(strata, terms, logits + ((counts + shares) / (expected + shares)).log(), slopes)

    def _export_terms(self, chosen: list[int]) -> tuple[Terms, list[int]]:
        """Return `export_terms`, with the curve of a continuous copy tabulated at its original's levels."""
        terms, order = export_terms(self._source.terms, chosen, self._parents)
        for index, (parent, curve) in enumerate(zip(terms.parents, list(terms.curves), strict=True)):
            if (
                isinstance(curve, Curve)
                and curve.knots is not None
                and (levels := self._table.columns[parent].levels)
            ):
                terms.curves[index] = Curve(curve(self._tensor(levels)), continuation=curve)
        return terms, order

    def _probit(self, chosen: np.ndarray, shares: Floats) -> tuple[Floats, Floats, Floats]:
        """The first cut, the log gaps and the slopes, from the regression of the levels' normal scores."""
        gram, cuts = self._gram, normal_quantile(shares.cumsum()[:-1])
        heights = np.r_[0, np.exp(-(cuts**2) / 2), 0] / math.sqrt(2 * math.pi)
        cross = gram.matrix[chosen, self._own[0]] / math.sqrt((np.diff(heights) ** 2 / shares).sum())
        weights = np.linalg.solve(gram.matrix[np.ix_(chosen, chosen)], cross)
        deviation, slopes = math.sqrt(max(1 - weights @ cross, 0.05)), weights / gram.scales[chosen]
        return (
            (cuts[:1] + slopes @ gram.means[chosen]) / deviation,
            np.log(np.diff(cuts) / deviation),
            slopes / deviation,
        )

    def _discriminant(self, chosen: np.ndarray, shares: Floats) -> tuple[Floats, Floats]:
        """The logits and the slopes of Fisher's linear discriminant."""
        gram, own = self._gram, self._own
        indicators = self._source.terms.design.tabulate(self._target, self._terms[own], own[:0])[1]
        # The mean of each standardised term at each level, by regression on the indicators.
        means = (indicators - gram.means[own]) / gram.scales[own] @ gram.matrix[np.ix_(own, chosen)]
        within = (
            gram.matrix[np.ix_(chosen, chosen)]
            - gram.matrix[np.ix_(chosen, own)] @ gram.matrix[np.ix_(own, chosen)]
        )
        means *= 1 - 1 / (shares[:, None] * gram.n_rows + 1)  # a rare level's is hardly known
        weights = np.linalg.solve(within + 0.01 * np.eye(len(chosen)), means.T)
        slopes = weights / gram.scales[chosen, None]
        return np.log(shares) - (means * weights.T).sum(1) / 2 - gram.means[chosen] @ slopes, slopes

    def _tensor(self, values: Floats | Sequence[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=self._table.device)


def _maximise(family: Regression, node: int, sample: OwnRows, prior: float) -> float:
    """Maximize and return the log likelihood. A weak pull to the start keeps separable classes finite."""
    from scipy.optimize import minimize  # torch.optim would import the compiler stack, which takes seconds

    column, starts = sample.cells[node], {name: start.detach() for name, start in family.named_parameters()}
    rows, inputs = family.given(sample.cells, len(column))
    weights = column.new_ones(len(column), dtype=torch.float64) if sample.weights is None else sample.weights
    # In units of the noise, every parameter has about the same curvature.
    unit = float(family.log_scale.detach().exp()) if isinstance(family, Gaussian) else 1.0
    sizes, total_weight = [start.numel() for start in starts.values()], float(weights.sum())

    def move_parameters(moves: Tensor) -> dict[str, Tensor]:
        return {
            name: start + move.view_as(start) * (unit if name in ("intercept", "slopes") else 1)
            for (name, start), move in zip(starts.items(), moves.split(sizes), strict=True)
        }

    @torch.enable_grad()
    def compute_loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        moves = weights.new_tensor(point).requires_grad_()
        densities = torch.func.functional_call(family, move_parameters(moves), (column, rows, inputs))
        loss = (prior * moves.square().sum() / 8 - densities @ weights) / total_weight
        gradient = torch.autograd.grad(loss, moves)[0].nan_to_num(0, 0, 0)
        return float(loss.detach().nan_to_num(_MAX_LOSS, _MAX_LOSS, _MAX_LOSS)), gradient.cpu().numpy()

    options = {"maxiter": 200, "ftol": _TOLERANCE_NATS / max(total_weight, 1), "gtol": 1e-7}
    result = minimize(
        compute_loss_and_gradient, np.zeros(sum(sizes)), method="L-BFGS-B", jac=True, options=options
    )
    family.load_state_dict(move_parameters(weights.new_tensor(result.x)), strict=False)
    return _compute_log_likelihood(family, node, sample)
