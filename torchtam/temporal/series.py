"""Regression tests for evenly spaced series, whose features are lagged values and level indicators."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Flags, Floats, Int64
from torchtam.temporal.features import Features
from torchtam.temporal.lags import ROWS_PER_LAG, lagged_gram
from torchtam.temporal.regression import NodeColumns, RegressionTests, flagged

TESTED_LAGS = 2
FADING = (1, 0.7, 0.5, 0.35)
"""The next lags are tested too, as one sum with these weights: a hidden driver's trace is faint but long."""
EXTRA_HISTORY = 7
"""Given nodes are read this many steps further back than the tested lags. Otherwise the tested node would
stand in for their older past, which matters whenever a process is hidden."""

MIN_ROWS = 50
MAX_FEATURES = 6000
_RIDGE = 1e-12


class LaggedSeries:
    """Each step of a table's variables beside the steps before it."""

    def __init__(self, features: Features, step: Int64, depth: Int64, lags: int | None) -> None:
        """`step` is each row's place in its recording, and `depth` the unbroken complete rows before it."""
        self.depth, self.uneven, self._kept = depth, features.uneven, features.kept
        self._drifting = features.drifting
        line = np.stack([(step - step.mean()) / step.max(initial=1), np.ones(len(step))])
        self.features = torch.cat([features.values, features.values.new_tensor(line)])
        self.owners, n_nodes = features.owners[: features.n_responses], len(features.uneven)
        self._inputs, self._responses = (_owned(x, n_nodes) for x in (features.owners, self.owners))
        self._look_back(lags or TESTED_LAGS, exactly=lags is not None)
        effects, self.noise_correlation = self._fit_everything()
        delay = int(effects.argmax(0).max()) + 1  # the longest before an effect starts
        sources, targets = features.owners[np.argwhere(effects.any(0)).T]
        self._predictors = np.zeros((n_nodes,) * 2, bool)
        self._predictors[targets, sources] = ~self.uneven[targets]
        if lags is None and delay > max(self.lags, TESTED_LAGS):
            self._look_back(delay, exactly=False)

    def tests(self) -> RegressionTests:
        # The fading sums take the place of one more lag at the end of the Gram matrix.
        m = len(self.features)
        cross = self._fade(lambda lag: self.gram[lag * m : (lag + 1) * m])
        own = self._fade(lambda lag: cross[:, lag * m : (lag + 1) * m])
        gram = torch.cat([torch.cat([self.gram, cross.T], 1), torch.cat([cross, own], 1)])
        tested = self._columns([*range(1, self.lags + 1), *([self.history + 1] if self.fading else [])])
        tests = self._tests(gram, self.history, tested, self.uneven)
        tests.known_predictors = self._predictors
        tests.drifting = self._drifting
        return tests

    def short_tests(self, history: int) -> RegressionTests:
        """Classical tests of one lag given a few, which see no more of the past than a table can."""
        return self._tests(self.gram, history, self._columns([1]), np.zeros_like(self.uneven))

    def _tests(self, gram: Tensor, history: int, tested: Int64, uneven: Flags) -> RegressionTests:
        layout = NodeColumns(self._columns(range(1, history + 1)), tested, self._responses, self._always())
        products = gram.cpu().numpy()
        return RegressionTests(products, len(self.rows), layout, uneven, self._residuals, kept=self._kept)

    def _look_back(self, lags: int, *, exactly: bool) -> None:
        """Take the longest history that leaves enough rows, and form its Gram matrix."""
        shortest = lags + 1 if exactly else 2
        available = check_steps(self.depth, shortest)
        self.history = max(
            history
            for history in range(shortest, lags + EXTRA_HISTORY + 1)
            if history == shortest
            or (self.depth >= history).sum() >= max(MIN_ROWS, ROWS_PER_LAG * history, available / 4)
        )
        self.lags = lags if exactly else max(1, min(lags, self.history - 3))
        self.fading = FADING[: max(0, self.history - self.lags - 3)]
        check_width(len(self.uneven), len(self.features) - 2, self.history)
        usable = self.depth >= self.history
        self.rows = torch.as_tensor(np.flatnonzero(usable), device=self.features.device)
        self.gram = lagged_gram(self.features[None], usable, self.history)[0]

    def _fade(self, at_lag: Callable[[int], Tensor]) -> Tensor:
        terms = (weight * at_lag(lag) for lag, weight in enumerate(self.fading, self.lags + 1))
        return sum(terms, torch.zeros_like(at_lag(0)))

    def _columns(self, lags: Iterable[int]) -> Int64:
        """[nodes, lags * widest node]. Feature f at lag k is column k * features + f."""
        offsets, inputs = len(self.features) * np.array(list(lags))[:, None], self._inputs[:, None]
        return np.where(inputs >= 0, inputs + offsets, -1).reshape(len(inputs), -1)

    def _always(self) -> Int64:
        """A linear trend and an intercept."""
        return np.arange(len(self.features) - 2, len(self.features))

    def _fit_everything(self) -> tuple[np.ndarray, Tensor]:
        """Regress on all the past: the effects beyond doubt [lag, from, to], and the noise correlations."""
        m, r = len(self.features) - 2, len(self.owners)
        columns = np.r_[np.arange(m + 2, len(self.gram)).reshape(-1, m + 2)[:, :m].ravel(), self._always()]
        if (spare := len(self.rows) * self._kept - len(columns)) < len(columns):
            return np.zeros((1, m, r), bool), self.gram.new_zeros(r, r)
        scale, past = self.gram.diagonal().clamp(min=1e-200).rsqrt(), torch.as_tensor(columns).to(self.rows)
        gram = self.gram * scale * scale[:, None]
        gram.diagonal().add_(_RIDGE)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(gram[past[:, None], past]).L)
        slopes = inverse @ gram[past, :r]
        noise = gram[:r, :r] - gram[:r, past] @ slopes
        variance = noise.diagonal().clamp(min=1e-9)
        t_squared = slopes.square() / inverse.diagonal()[:, None] / variance * spare
        clear = t_squared[:-2].view(-1, m, r) > 2 * math.log(1000 * slopes.numel())
        return clear.cpu().numpy(), noise / (variance * variance[:, None]).sqrt()

    @cached_property
    def _windows(self) -> Tensor:
        """[features then fading sums, history - lag, rows]: a view in which each column is one run."""
        both = torch.cat([self.features, self._fade(lambda lag: self.features.roll(lag, 1))])
        return both.unfold(1, both.shape[1] - self.history, 1)

    def _residuals(self, target: int, columns: Int64, slopes: Floats) -> tuple[Tensor, Tensor]:
        m, span = len(self.features), self.history + 1
        lag, feature = np.divmod(columns, m)
        features = self._windows[feature + m * (lag // span), self.history - lag % span]
        present = self.features[np.flatnonzero(self.owners == target), self.history :]
        usable = torch.as_tensor(self.depth[self.history :] >= self.history, device=features.device)
        return features, (present - features.new_tensor(slopes.T) @ features[: len(slopes)]) * usable


def check_steps(depth: Int64, shortest: int) -> int:
    """The number of rows with this much history, if it is enough."""
    if (available := int((depth >= shortest).sum())) < MIN_ROWS:
        raise ValueError(
            f"Too few time steps: {available} follow {shortest} consecutive complete steps, and at least "
            f"{MIN_ROWS} must. Record for longer, or pool several recordings with `recording`."
        )
    return available


def check_width(n_variables: int, n_features: int, history: int) -> None:
    if (n_regressors := (n_features + 2) * (history + 1)) > MAX_FEATURES:
        raise ValueError(
            f"{n_variables} variables over {history} steps make {n_regressors:,} regressors, and the limit "
            f"is {MAX_FEATURES:,}. Use fewer variables, levels or lags."
        )


def _owned(owners: Int64, n_nodes: int) -> Int64:
    """[nodes, widest]: each node's features in rising order, padded with -1."""
    positions = flagged(owners[::-1] == np.arange(n_nodes)[:, None])
    return np.where(positions >= 0, len(owners) - 1 - positions, -1)
