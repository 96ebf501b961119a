"""The conditions of a study: groups of rows in which the same columns were set."""

from dataclasses import replace

import torch
from torch import Tensor

from torchtam.data.canonical import mix
from torchtam.data.study import tally
from torchtam.data.table import Column, Table

_MOST_CONDITIONS = 255
_LEAST_WITHIN = 0.2


def with_conditions(table: Table) -> Table | None:
    """With each row's condition as a first column. None if there is only one, or too many to compare."""
    if table.study.was_set is None:
        return None
    keys = table.codes.new_zeros(table.n_rows, dtype=torch.int64)
    for was_set in table.study.was_set:
        keys = mix(keys + was_set)
    distinct, codes = keys.unique(return_inverse=True)
    if not 1 < len(distinct) <= _MOST_CONDITIONS:
        return None
    column = Column("condition", "categorical", "what was set", tuple(range(len(distinct))))
    return replace(
        table, columns=(column, *table.columns), codes=torch.cat([codes[None].to(table.codes), table.codes])
    )


def varies_within(table: Table) -> list[bool]:
    """For each variable of a table from `with_conditions`: whether it varies inside them too."""
    conditions, n_conditions = table.codes[0].long(), table.n_levels[0]
    sizes = tally(conditions, n_conditions, None)

    def of_levels(codes: Tensor, n_levels: int) -> Tensor:
        cells = tally(conditions * (n_levels + 1) + codes, n_conditions * (n_levels + 1), None)
        counts = cells.view(n_conditions, -1)[:, :-1]
        return (counts.sum() - counts.amax(1).sum()) / (counts.sum() - counts.sum(0).max())

    def of_values(values: Tensor) -> Tensor:
        means = tally(conditions, n_conditions, values) / sizes
        return (values - means[conditions]).var() / values.var()

    shares = [
        *map(of_levels, table.codes, table.n_levels),
        *(of_values(row.double()) for row in table.values),
    ]
    return (torch.stack(shares) > _LEAST_WITHIN).tolist()
