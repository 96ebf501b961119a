"""Imputation from a network, and fitting a network to a table whose values are missing at random.

Both alternate Gibbs sampling of the missing values with refitting on the completed table. One completion and
random parameters make that data augmentation (Tanner and Wong 1987); several completions make it Monte Carlo
EM (Wei and Tanner 1990). A missing value without an observed descendant sums out of the likelihood, so it
takes no part.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from torchtam.clock import check_time
from torchtam.data.canonical import mix
from torchtam.data.holes import fill_at_random
from torchtam.data.table import Table
from torchtam.graphs.dag import from_parents, topological_order
from torchtam.information.choice import is_counted
from torchtam.information.observed import ObservedSource
from torchtam.information.source import Source
from torchtam.network.counts import counting_rows, tabulate
from torchtam.network.estimation import (
    FitConfig,
    Graph,
    find_all_point_masses,
    fit_families,
    release_intervened_roots,
)
from torchtam.network.families import Mechanism
from torchtam.network.fitting import fit_regressions
from torchtam.network.gibbs import GibbsSampler

_PRIOR = 0.1
_BURN_IN_SWEEPS = 4
_MAX_BURN_IN_SWEEPS = 64
_MAX_STATIONARY_GAIN = 20
"""Nats. A row that gains more in one update has not reached its conditional distribution."""
_ROWS_PER_CHUNK = 1 << 14
_REMAINING_BIAS = 0.02
"""The fraction of the available-case bias that the iterations may leave."""
_MAX_ITERATIONS = 20
_THINNING_FRACTION = 0.25
"""Of the iterations to convergence: those between two draws, which leave them a correlation of about 0.15."""
_EXACT_ITERATIONS = 4
"""The last ones. Closed forms cost a tenth, but two exact iterations still leave some of their bias."""
_MAX_COMPLETIONS = 16
_MAX_STACKED_ROWS = 1 << 13
"""Completions are added until they have so many rows, or four times as many for probability tables."""

_Fit = Callable[[Table, FitConfig], dict[int, Mechanism]]


@torch.no_grad()
def fill_holes(table: Table, observed: Source, parents: Sequence[tuple[int, ...]], seed: int) -> Table:
    """Draw each missing value given the rest of its row, under `parents` fitted once to the available cases.

    `table` has no ignored column, and its categorical ones come first.
    """
    filled, rows = fill_at_random(table, seed), [column.nonzero()[:, 0] for column in table.holes()]
    graph = _drop_unobserved_parents(table, _select_incomplete_families(table, parents))
    if isinstance(observed, ObservedSource):
        needed = [(node, tuple(of_node)) for node, of_node in graph.items()]
        families = fit_regressions(table, observed, needed, _PRIOR, exact=False)
    else:
        families = [tabulate(table, node, of_node, _PRIOR) for node, of_node in graph.items()]
    sampler = GibbsSampler(dict(zip(graph, families, strict=True)), filled, seed)
    order = topological_order(from_parents(parents))
    for _ in range(_BURN_IN_SWEEPS):
        for node in order:
            for chunk in _split_rows(rows[node]):
                sampler.resample(node, chunk)
    return filled


@torch.no_grad()
def impute_missing_values(table: Table, parents: Sequence[Sequence[int]], seed: int) -> Iterator[Table]:
    """Yield `table` again and again with its missing values drawn from their posterior under a DAG.

    `parents[i]` are the positions of the parents of column i. Ignored columns take no part. The draws are
    unbiased if values are missing at random given the other columns. They include the uncertainty of the
    parameters (by the Bayesian bootstrap: Rubin 1981), so Rubin's rules apply to them.
    """
    if not table.has_holes or not (graph := _select_incomplete_families(table, parents)):
        yield from repeat(table)
    random, order = np.random.default_rng([seed, 2]), _sort_rows(table)
    columns, table = table.columns, release_intervened_roots(table.subsample(order), graph)
    config = FitConfig(is_counted(table, None), False, _PRIOR, find_all_point_masses(table, graph))

    def fit_resampled(current: Table, config: FitConfig) -> dict[int, Mechanism]:
        weights = torch.from_numpy(random.exponential(size=table.n_rows)).to(table.device)
        return fit_families(
            _scale_weights(current, weights), _drop_unobserved_parents(current, graph), config
        )

    chain = _Chain(table, graph, fit_resampled(table, config._replace(is_exact=False)), seed)
    chain.converge(fit_resampled, config)
    while True:
        completed = chain.complete_table().subsample(order.argsort())
        yield replace(completed, columns=tuple(replace(column, missing=0) for column in columns))
        chain.iterate(fit_resampled, config, _THINNING_FRACTION)


@torch.no_grad()
def fit_network(
    table: Table, parents: Sequence[list[int]], counted: bool, linear: bool, prior: float
) -> dict[int, Mechanism]:
    """Return the family of each column that is not ignored, fitted to all observed values of `table`.

    With `counted` every family is a probability table, and with `linear` no regression has nonlinear terms.
    """
    table = table.subsample(_sort_rows(table)) if table.has_holes else table
    whole = {node: parents[node] for node in table.variables}
    table = release_intervened_roots(table, whole)
    config = FitConfig(counted, linear, prior, find_all_point_masses(table, whole))
    families = fit_families(table, whole, config)
    if not table.has_holes:
        return families
    graph = _select_incomplete_families(table, parents)
    count = min(math.ceil(_MAX_STACKED_ROWS * (4 if counted else 1) / table.n_rows), _MAX_COMPLETIONS)
    stacked = table.subsample(torch.arange(table.n_rows, device=table.device).repeat(count))
    stacked = _scale_weights(stacked, table.values.new_full([stacked.n_rows], 1 / count, dtype=torch.float64))
    chain = _Chain(stacked, graph, {node: families[node] for node in graph}, seed=0)
    chain.converge(lambda current, config: fit_families(current, chain.refitted, config), config)
    return families | chain.sampler.families


class _Chain:
    """The state of the iteration: a completion of `table`, and the families of `graph`."""

    def __init__(self, table: Table, graph: Graph, families: dict[int, Mechanism], seed: int) -> None:
        self._table, self._completed = table, fill_at_random(table, seed)
        dag = from_parents([graph.get(node, []) for node in range(len(table.columns))])
        self._order = [node for node in topological_order(dag) if node in graph]
        is_missing = dict(zip(table.variables, table.holes(), strict=True))
        self._is_barren = {node: is_missing[node].clone() for node in graph}
        for node in reversed(self._order):
            for parent in graph.keys() & graph[node]:
                self._is_barren[parent] &= self._is_barren[node]
        is_imputed = {node: mask & ~self._is_barren.get(node, mask) for node, mask in is_missing.items()}
        self._rows = {node: is_imputed[node].nonzero()[:, 0] for node in self._order}
        self._imputed_fractions = {
            node: float(
                torch.stack([is_imputed[member] for member in (node, *parents)]).any(0).double().mean()
            )
            for node, parents in graph.items()
        }
        self.refitted = {node: graph[node] for node, fraction in self._imputed_fractions.items() if fraction}
        self.sampler = GibbsSampler(families, self._completed, seed, self._is_barren)

    def converge(self, fit: _Fit, config: FitConfig) -> None:
        """Burn the sampler in, then iterate until the families have converged."""
        for sweep in range(1, _MAX_BURN_IN_SWEEPS) if self.refitted else ():
            if self._sweep() < _MAX_STATIONARY_GAIN and sweep >= _BURN_IN_SWEEPS:
                break
        self.iterate(fit, config, 1.0)

    def iterate(self, fit: _Fit, config: FitConfig, fraction: float) -> None:
        """Alternate sampling with `fit`, for a `fraction` of the iterations that convergence takes."""
        if not self.refitted:
            return
        # EM converges at the rate of the missing information, which may exceed the fraction of missing rows.
        rate = min(math.sqrt(max(self._imputed_fractions.values())), 0.99)
        count = math.ceil(fraction * min(math.log(_REMAINING_BIAS, rate), _MAX_ITERATIONS))
        for iteration in range(count):
            self._sweep()
            is_exact = iteration >= count - _EXACT_ITERATIONS
            self.sampler.families |= fit(self._mask_barren_values(), config._replace(is_exact=is_exact))

    def complete_table(self) -> Table:
        """Draw every missing value under the present families."""
        self._sweep()
        for node in self._order:
            for chunk in _split_rows(self._is_barren[node].nonzero()[:, 0]):
                self.sampler.sample_forward(node, chunk)
        return self._completed

    def _sweep(self) -> float:
        """Update every imputed value, and return the largest gain in log density of a continuous one."""
        gains = [0.0]
        for node in self._order:
            for chunk in _split_rows(self._rows[node]):
                self.sampler.resample(node, chunk)
                if self._table.columns[node].kind == "continuous":
                    gains += self.sampler.slice_sample(node, chunk).tolist()
        return max(gains)

    def _mask_barren_values(self) -> Table:
        completed, columns = self._completed, list(self._completed.columns)
        codes, values = completed.codes.clone(), completed.values.clone()
        for node, cells in zip(completed.variables, [*codes, *values], strict=True):
            if node in self._is_barren:
                cells.masked_fill_(self._is_barren[node], len(columns[node].levels) or torch.nan)
                columns[node] = replace(columns[node], missing=int(self._is_barren[node].sum()))
        return replace(completed, columns=tuple(columns), codes=codes, values=values)


def _select_incomplete_families(table: Table, parents: Sequence[Sequence[int]]) -> Graph:
    """Return the families that have a member with a missing value, without their ignored parents."""
    is_incomplete = dict(zip(table.variables, table.holes().any(1).tolist(), strict=True))
    graph = {node: [parent for parent in parents[node] if parent in is_incomplete] for node in is_incomplete}
    return {node: of for node, of in graph.items() if any(is_incomplete[member] for member in (node, *of))}


def _drop_unobserved_parents(table: Table, graph: Graph) -> Graph:
    """A family whose members are never observed together is fitted without parents."""
    return {node: of if counting_rows(table, node, of).any() else [] for node, of in graph.items()}


def _sort_rows(table: Table) -> Tensor:
    """Return an order of the rows that their values alone decide."""
    weights, was_set = table.study.weights, table.study.was_set
    keys = table.codes.new_zeros(table.n_rows, dtype=torch.int64)
    for column in [*table.codes, *table.values, *(() if was_set is None else was_set)]:
        keys = mix(keys + column.double().nan_to_num(torch.inf).view(torch.int64))
    order = torch.arange(table.n_rows, device=table.device) if weights is None else weights.argsort()
    return order[keys[order].argsort(stable=True)]


def _scale_weights(table: Table, factors: Tensor) -> Table:
    weights = table.study.weights
    return replace(
        table, study=table.study._replace(weights=factors if weights is None else weights * factors)
    )


def _split_rows(rows: Tensor) -> Iterator[Tensor]:
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        check_time()
        yield rows[start : start + _ROWS_PER_CHUNK]
