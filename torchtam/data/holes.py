"""A table with stand-ins for its missing cells."""

from dataclasses import replace

import numpy as np

from torchtam.clock import check_time
from torchtam.data.table import Table


def fill_at_random(table: Table, seed: int = 0) -> Table:
    """Each hole takes an observed cell of its column, which keeps the column's distribution."""
    if not table.has_holes:
        return table
    random, codes, values = np.random.default_rng(seed), table.codes.clone(), table.values.clone()
    for column, is_hole in zip((*codes, *values), table.holes(), strict=True):
        check_time()
        if n_holes := int(is_hole.sum()):
            donors = column[~is_hole] if n_holes < len(column) else column.new_zeros(1)
            column[is_hole] = donors[random.integers(len(donors), size=n_holes)]
    return Table(tuple(replace(column, missing=0) for column in table.columns), codes, values, table.study)
