"""Fitting the families of a DAG to the available cases of a table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor

from torchtam.data.holes import fill_at_random
from torchtam.data.table import Column, Table
from torchtam.information.measured import MeasuredSource
from torchtam.information.observed import ObservedSource
from torchtam.network.counts import counting_rows, own_sample, tabulate
from torchtam.network.extrapolation import fit_tails
from torchtam.network.families import Categorical, Gaussian, Mechanism, Regression
from torchtam.network.fitting import fit_regressions
from torchtam.network.support import find_gate_levels, find_point_masses, restrict_support
from torchtam.network.unseen_values import accepts_unseen_values

Graph = Mapping[int, list[int]]
"""The parents of the nodes whose families are fitted. Nodes are the positions of a table's columns."""


class FitConfig(NamedTuple):
    is_counted: bool
    """Whether every family is a probability table."""
    is_linear: bool
    prior: float
    point_masses: Mapping[int, Tensor]
    """Of each continuous node."""
    is_exact: bool = True
    """If not, closed forms stand in for the regressions that need an optimizer."""


def find_all_point_masses(table: Table, graph: Graph) -> dict[int, Tensor]:
    """Return the point masses of each continuous node of `graph`."""
    columns = {
        node: own_sample(table, node, parents).cells[node]
        for node, parents in graph.items()
        if table.columns[node].kind == "continuous"
    }
    return {
        node: find_point_masses(column, 2 * (len(graph[node]) + 2)) if len(column) else column
        for node, column in columns.items()
    }


def release_intervened_roots(table: Table, graph: Graph) -> Table:
    """A root that interventions set in nearly every row is fitted to those values, as no others are known."""
    roots = {node for node in table.always_set if not graph.get(node)}
    columns = (replace(c, experiment=0) if node in roots else c for node, c in enumerate(table.columns))
    return replace(table, columns=tuple(columns))


@torch.no_grad()
def fit_families(table: Table, graph: Graph, config: FitConfig) -> dict[int, Mechanism]:
    """Fit each family of `graph` to the rows in which it is observed and its node was not intervened on."""
    table = release_intervened_roots(table, graph)
    for node, parents in graph.items():
        if not counting_rows(table, node, parents).any():
            column = table.columns[node]
            not_set = ", other than rows in which it was set" * bool(column.experiment)
            raise ValueError(f"no row holds column {column.name!r} together with all its parents{not_set}")
    if config.is_counted:
        return {node: tabulate(table, node, parents, config.prior) for node, parents in graph.items()}

    derived, levels = _DerivedColumns(table), _list_numeric_levels(table)
    # The search's basis for an ordinal parent has its normal score, in which no effect extrapolates linearly.
    numeric = {
        parent: derived.add_numeric_copy(parent, levels[parent])
        for parent in sorted(
            {p for node, parents in graph.items() if _is_numeric(table, node) for p in parents}
        )
        if parent in levels and table.columns[parent].ordered
    }
    masses = config.point_masses
    hurdles = {
        node: derived.add_hurdle(node, masses[node]) for node in masses if node in graph and len(masses[node])
    }
    table = derived.build_table()
    targets = {target: parents for node, parents in graph.items() for target in hurdles.get(node, [node])}
    regressors = {
        target: [numeric.get(parent, parent) for parent in parents] if _is_numeric(table, target) else parents
        for target, parents in targets.items()
    }
    families = _fit_regressions(table, regressors, config, {copy: node for node, copy in numeric.items()})
    for node, parents in graph.items():
        *gates, target = hurdles.get(node, [node])
        for member in (*gates, target):
            cells = own_sample(table, member, parents).cells
            fit_tails(cast(Regression, families[member]), member, cells, levels)
        if isinstance(family := families[target], Gaussian):
            gate = cast(Categorical, families[gates[0]]) if gates else None
            families[node] = restrict_support(family, target, cells, masses[node], gate)
    return {node: families[node] for node in graph}


def _fit_regressions(
    table: Table, graph: Graph, config: FitConfig, originals: Mapping[int, int]
) -> dict[int, Mechanism]:
    variable = {node: index for index, node in enumerate(table.variables)}
    families = [(variable[node], tuple(sorted(variable[p] for p in of))) for node, of in graph.items()]
    source = MeasuredSource(fill_at_random(table), linear=config.is_linear, unit_free=True)
    observed = ObservedSource(table, source.with_products(families)[0] if source.is_curved else source)
    fitted = fit_regressions(
        table, observed, families, config.prior, exact=config.is_exact, originals=originals
    )
    return dict(zip(graph, fitted, strict=True))


class _DerivedColumns:
    """Appends functions of a table's columns to it, so that they can be regressed like any others."""

    def __init__(self, table: Table) -> None:
        self._table, self._columns = table, list(table.columns)
        self._cells = dict(zip(table.variables, [*table.codes, *table.values], strict=True))

    def add_numeric_copy(self, node: int, levels: Tensor) -> int:
        """Add the levels of a categorical column as a continuous one, and return its position."""
        values = torch.cat([levels, levels.new_tensor([torch.nan])])[self._cells[node].long()]
        return self._append(replace(self._columns[node], kind="continuous", levels=(), ordered=False), values)

    def add_hurdle(self, node: int, point_masses: Tensor) -> list[int]:
        """Add which point mass each value is at, and the values at none. Return those two positions."""
        column, values = self._columns[node], self._cells[node]
        choices, levels = find_gate_levels(values, point_masses), tuple(range(len(point_masses) + 1))
        others = values.masked_fill(choices > 0, torch.nan)
        return [
            self._append(
                replace(column, kind="categorical", levels=levels),
                choices.masked_fill(values.isnan(), len(levels)).to(self._table.codes.dtype),
            ),
            self._append(replace(column, missing=int(others.isnan().sum())), others),
        ]

    def build_table(self) -> Table:
        """Return the table with the added columns last."""
        table, start = replace(self._table, columns=tuple(self._columns)), len(self._table.columns)
        codes, values = (
            [self._cells[position][None] for position in table.positions(kind) if position >= start]
            for kind in ("categorical", "continuous")
        )
        return replace(
            table,
            codes=torch.cat([table.codes, *codes]) if codes else table.codes,
            values=torch.cat([table.values, *values]) if values else table.values,
        )

    def _append(self, column: Column, cells: Tensor) -> int:
        self._cells[len(self._columns)] = cells
        self._columns.append(column)
        return len(self._columns) - 1


def _is_numeric(table: Table, node: int) -> bool:
    return table.columns[node].kind == "continuous" or table.columns[node].ordered


def _list_numeric_levels(table: Table) -> dict[int, Tensor]:
    return {
        node: torch.tensor(column.levels, dtype=torch.float64, device=table.device)
        for node, column in enumerate(table.columns)
        if accepts_unseen_values(column)
    }
