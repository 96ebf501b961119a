"""What an effect means for each type of treatment and outcome."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtam.data.kinds import UNDECIDED
from torchtam.data.table import Column, Name, Table
from torchtam.information.signs import orientation
from torchtam.preprocessing.transform import codes_of, has_numeric_levels, numbers


class Estimand:
    """The effect to estimate. `treatment` and `outcome` are positions among the columns of a table.

    `change` and `measure` say in words what is set and what responds. `between` holds the two encoded
    treatments to compare, or None for the average slope.
    """

    def __init__(
        self, table: Table, treatment: Name, outcome: Name, between: Any, outcome_level: Any
    ) -> None:
        self.treatment = _locate_column(table, treatment, "treatment")
        self.outcome = _locate_column(table, outcome, "outcome")
        if self.treatment == self.outcome:
            raise ValueError(f"the treatment and the outcome are both {treatment!r}; name two columns")
        if between is not None and tuple(np.shape(between)) != (2,):
            raise ValueError(f"between must be two values of {treatment!r}, not {between!r}")
        self.notes = list[str]()
        self.between: tuple[float, float] | None = None
        self._treatment_scores: list[float] | None = None
        self._outcome_scores: list[float] | None = None
        self._define_treatment(table, between)
        self._define_outcome(table.columns[self.outcome], outcome_level)

    def encode_treatment(self, table: Table) -> Tensor:
        """Return float64 [rows]. Two compared levels are 0 and 1; other levels and missing values are NaN."""
        return _apply_scores(read_column(table, self.treatment), self._treatment_scores)

    def encode_outcome(self, table: Table) -> Tensor:
        """Return float64 [rows], whose mean the effect changes. Missing values are NaN."""
        return _apply_scores(read_column(table, self.outcome), self._outcome_scores)

    def _define_treatment(self, table: Table, between: Any) -> None:
        column = table.columns[self.treatment]
        if column.kind == "categorical":
            ends = _get_end_codes(column) if between is None else [_get_code(column, end) for end in between]
            low, high = (repr(column.levels[code]) for code in ends)
            scores = dict(zip(ends, (0.0, 1.0), strict=True))
            self._treatment_scores = [scores.get(code, math.nan) for code in range(len(column.levels))]
            self.between = 0.0, 1.0
            if between is None and len(column.levels) > 2:
                self.notes.append(
                    f"{column.name} has {len(column.levels)} levels; 'between' compares others."
                )
        elif between is None:
            self.change = f"Raising {column.name} by one unit"
            return
        else:
            self.between = _parse_number(column, between[0]), _parse_number(column, between[1])
            low, high = (f"{end:.15g}" for end in self.between)
            cells = read_column(table, self.treatment)
            observed = cells[~cells.isnan()]
            if min(self.between) < observed.min() or max(self.between) > observed.max():
                span = f"{float(observed.min()):.4g} to {float(observed.max()):.4g}"
                self.notes.append(f"{column.name} only runs from {span}, so this is an extrapolation.")
        if low == high:
            raise ValueError(f"between must be two different values of {column.name!r}, not {low} twice")
        self.change = f"Setting {column.name} to {high} instead of {low}"

    def _define_outcome(self, column: Column, level: Any) -> None:
        self.measure = f"the mean of {column.name}"
        if column.kind == "continuous":
            if level is not None:
                raise ValueError(
                    f"outcome_level needs a categorical outcome, and {column.name!r} is continuous"
                )
            return
        level_count = len(column.levels)
        is_numeric = column.ordered or (column.reason in UNDECIDED and has_numeric_levels(column))
        if level is None and is_numeric and level_count > 2:
            self._outcome_scores = list(numbers(column))
            if not has_numeric_levels(column):
                self.measure += f", in steps from {column.levels[0]!r} to {column.levels[-1]!r},"
        else:
            code = _get_end_codes(column)[1] if level is None else _get_code(column, level)
            self._outcome_scores = [float(other == code) for other in range(level_count)]
            self.measure = f"the probability that {column.name} is {column.levels[code]!r}"
            if level is None and level_count > 2:
                self.notes.append(
                    f"{column.name} has {level_count} levels; 'outcome_level' asks for another."
                )


def read_column(table: Table, position: int) -> Tensor:
    """Return the values or codes of the column at `position` as float64 [rows], with NaN where missing."""
    column = table.columns[position]
    row = sum(other.kind == column.kind for other in table.columns[:position])
    if column.kind == "continuous":
        return table.values[row].double()
    return table.codes[row].double().masked_fill(table.codes[row] == len(column.levels), torch.nan)


def _apply_scores(cells: Tensor, scores: list[float] | None) -> Tensor:
    if scores is None:
        return cells
    return cells.new_tensor([*scores, math.nan])[cells.nan_to_num(len(scores)).long()]


def _locate_column(table: Table, name: Name, role: str) -> int:
    names = list(map(str, table.names))
    if str(name) not in names:
        raise ValueError(f"the {role} {name!r} is not a column")
    if (column := table.columns[names.index(str(name))]).kind == "ignored":
        raise ValueError(f"the {role} {name!r} is a column that is ignored ({column.reason})")
    # A remote negative value is a sentinel by convention. A positive one may be a real price of 999.
    if codes := [f"{code:.15g}" for code in column.missing_codes if code > 0]:
        raise ValueError(
            f"in the {role} {name!r}, {', '.join(codes)} may stand for a missing value or be real:"
            f" pass missing=[{', '.join(codes)}] (--missing), or continuous={name!r} (--continuous)"
        )
    return names.index(str(name))


def _get_end_codes(column: Column) -> list[int]:
    return [0, len(column.levels) - 1][:: orientation(column) or 1]


def _get_code(column: Column, level: Any) -> int:
    """A command line spells every level as text."""
    return codes_of(column, [level.item() if hasattr(level, "item") else level])[0]


def _parse_number(column: Column, value: Any) -> float:
    try:
        if math.isfinite(float(value)):
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{column.name!r} is continuous, so between needs numbers, not {value!r}")
