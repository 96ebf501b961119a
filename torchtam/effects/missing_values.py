"""Multiple imputation of the treatment and the covariates, and the choice of auxiliary columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice, zip_longest

import torch
from torch import Tensor

from torchtam.data.table import Column, Table
from torchtam.effects.estimand import Estimand, read_column
from torchtam.effects.groups import compute_peer_means
from torchtam.effects.screening import discretize_column, rank_dependent_columns
from torchtam.network.imputation import impute_missing_values

_MAX_AUXILIARIES = 8
_MAX_SCREENED_PARENTS = 6
_MIN_IMPUTATIONS, _MAX_IMPUTATIONS = 2, 5
"""Five are 94% efficient if 30% of the information is missing (Rubin 1987)."""
_IMPUTATIONS_PER_FRACTION = 30


def select_auxiliaries(table: Table, targets: Sequence[int], candidates: Sequence[int]) -> list[int]:
    """Return the `candidates` that best predict the missing values of `targets`. All are column positions."""
    rankings = []
    discretize = cache(lambda position: discretize_column(read_regressor(table, position)))
    for target in (target for target in targets if table.columns[target].missing):
        values = read_column(table, target)
        usable = [other for other in candidates if _can_predict(read_column(table, other), values)]
        rankings.append(rank_dependent_columns(discretize(target), {key: discretize(key) for key in usable}))
    interleaved = dict.fromkeys(chain.from_iterable(zip_longest(*rankings)))
    return sorted([position for position in interleaved if position is not None][:_MAX_AUXILIARIES])


def impute_tables(
    table: Table,
    estimand: Estimand,
    covariates: Sequence[int],
    auxiliaries: Sequence[int],
    group_indices: Sequence[Tensor],
    seed: int,
) -> Iterator[Table]:
    """Yield completions of the columns of `estimand`, `covariates` and `auxiliaries`, which are positions.

    The imputation network factorizes in that causal order, and the treatment and the outcome depend on every
    covariate, so that it is compatible with the outcome model (Bartlett and others 2015). Groups enter
    through the means of their other rows. `table` is yielded as it is if only outcomes are missing.
    """
    ends = estimand.treatment, estimand.outcome
    is_missing = {p: read_column(table, p).isnan() for p in (*covariates, estimand.treatment, *auxiliaries)}
    if not (fraction := float(torch.stack([*is_missing.values()]).any(0).double().mean())):
        yield table
        return
    covariates = sorted(covariates, key=lambda position: int(is_missing[position].sum()))
    incomplete = [position for position in covariates if is_missing[position].any()]
    levels = {p: discretize_column(read_regressor(table, p)) for p in (*covariates, *auxiliaries)}
    table = table.ignore_columns(set(table.variables) - {*levels, *ends}, "not imputed")
    numeric = [p for p in (*ends, *incomplete) if not is_nominal(table.columns[p])]
    means = [
        (p, compute_peer_means(read_column(table, p), index)) for p in numeric for index in group_indices
    ]
    peers = {position: p for position, (p, _) in enumerate(means, len(table.columns))}
    table = _append_columns(table, [column for _, column in means])

    parents: list[list[int]] = [[] for _ in table.columns]
    order = [*covariates, *auxiliaries]
    for position in (*incomplete, *auxiliaries):
        earlier = {other: levels[other] for other in order[: order.index(position)]}
        parents[position] = rank_dependent_columns(levels[position], earlier)[:_MAX_SCREENED_PARENTS]
        parents[position] += ends if position in auxiliaries else [p for p in peers if peers[p] == position]
    parents[estimand.treatment] = [*covariates, *(p for p in peers if peers[p] != estimand.outcome)]
    parents[estimand.outcome] = [*covariates, *peers, estimand.treatment]
    count = min(max(math.ceil(_IMPUTATIONS_PER_FRACTION * fraction), _MIN_IMPUTATIONS), _MAX_IMPUTATIONS)
    yield from islice(impute_missing_values(table, parents, seed), count)


def is_nominal(column: Column) -> bool:
    """Return whether `column` has three or more unordered levels."""
    return len(column.levels) > 2 and not column.ordered


def read_regressor(table: Table, position: int) -> Tensor:
    """Return the column at `position` as int64 [rows] if it has unordered levels, and else as float64.

    A missing value is -1 or NaN.
    """
    cells, column = read_column(table, position), table.columns[position]
    return cells.nan_to_num(-1).long() if column.levels and not column.ordered else cells


def _can_predict(candidate: Tensor, target: Tensor) -> bool:
    """Return whether `candidate` has values of its own in the rows where `target` is missing.

    A column that was computed from `target` is missing there too, or holds a default such as `NaN > 0` gives.
    """
    is_missing = target.isnan()
    values = candidate[is_missing & ~candidate.isnan()]
    if 2 * len(values) <= is_missing.sum():
        return False
    if (values != values[0]).any():
        return True
    same, different = (
        target[~is_missing & rows] for rows in (candidate == values[0], candidate != values[0])
    )
    return bool(
        len(same) and len(different) and same.max() >= different.min() and different.max() >= same.min()
    )


def _append_columns(table: Table, columns: Sequence[Tensor]) -> Table:
    added = (Column(f"group mean {index}", "continuous", "group mean") for index in range(len(columns)))
    values = torch.cat([table.values, *(column[None] for column in columns)])
    return replace(table, columns=(*table.columns, *added), values=values)
