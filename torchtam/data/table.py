"""The encoded form of a user's table."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from torchtam.data.study import FEWEST_ROWS, PLAIN, Study
from torchtam.devices import run_on

Name = str | int
Kind = Literal["categorical", "continuous", "ignored"]
_ENCODED: tuple[Kind, Kind] = "categorical", "continuous"


@dataclass(frozen=True)
class Column:
    """What was done with one input column."""

    name: Name
    kind: Kind
    reason: str
    """Why the column has this kind, such as "text", "constant" or "row numbers"."""
    levels: tuple[Any, ...] = ()
    """The value behind each code of a categorical column."""
    missing: int = 0
    ordered: bool = False
    """Whether the levels of a categorical column are a scale, from lowest to highest."""
    missing_codes: tuple[float, ...] = ()
    """Numbers such as -999 that were taken for missing cells."""
    experiment: int = 0
    """0 unless an experiment set the column. Columns that were set in the very same rows share a number."""


@dataclass(frozen=True)
class Table:
    """Encoded columns, each a contiguous row of `codes` or `values`, in input order."""

    columns: tuple[Column, ...]
    """Every input column, the ignored ones too."""
    codes: torch.Tensor
    """[categorical columns, rows], uint8 or int32. A missing cell holds its column's number of levels."""
    values: torch.Tensor
    """[continuous columns, rows], float32 or float64, in the units given. A missing cell holds NaN."""
    study: Study = PLAIN

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    @property
    def effective_rows(self) -> int:
        """How many rows of equal weight would be as informative."""
        return self.n_rows if self.study.weights is None else max(round(float(self.study.weights.sum())), 1)

    @property
    def device(self) -> torch.device:
        return self.codes.device

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self.columns]

    @property
    def n_levels(self) -> list[int]:
        """The number of levels of each row of `codes`."""
        return [len(column.levels) for column in self.columns if column.kind == "categorical"]

    @property
    def variables(self) -> list[int]:
        """The input position of each row of `codes`, then of each row of `values`."""
        return self.positions("categorical") + self.positions("continuous")

    @property
    def experiments(self) -> list[int]:
        """The experiment of each variable."""
        return [self.columns[position].experiment for position in self.variables]

    @property
    def always_set(self) -> list[int]:
        """The positions of the columns that experiments left alone in too few rows to learn from."""
        sizes = self.study.sizes(self.n_rows)
        return [p for p, c in enumerate(self.columns) if c.experiment and sizes[c.experiment] < FEWEST_ROWS]

    def positions(self, kind: Kind) -> list[int]:
        return [position for position, column in enumerate(self.columns) if column.kind == kind]

    @property
    def is_ordered(self) -> list[bool]:
        """For each row of `codes`."""
        return [column.ordered for column in self.columns if column.kind == "categorical"]

    def select(self, positions: Sequence[int]) -> "Table":
        """The table of the columns at these positions, in this order."""
        row_of = {position: row for kind in _ENCODED for row, position in enumerate(self.positions(kind))}
        codes, values = ([row_of[p] for p in positions if self.columns[p].kind == kind] for kind in _ENCODED)
        return Table(
            tuple(self.columns[p] for p in positions), self.codes[codes], self.values[values], self.study
        )

    def ignore_columns(self, positions: Collection[int], reason: str) -> "Table":
        """Return the table in which the columns at `positions` are ignored for `reason`."""
        kept = self.select([position for position in range(len(self.columns)) if position not in positions])
        columns = (
            Column(column.name, "ignored", reason) if position in positions else column
            for position, column in enumerate(self.columns)
        )
        return replace(kept, columns=tuple(columns))

    @property
    def has_holes(self) -> bool:
        return any(column.missing for column in self.columns if column.kind != "ignored")

    def holes(self) -> torch.Tensor:
        """[variables, rows], true for a missing cell."""
        missing_codes = self.codes.new_tensor(self.n_levels)[:, None]
        return torch.cat([self.codes == missing_codes, self.values.isnan()])

    def to(self, device: torch.device) -> "Table":
        return Table(self.columns, self.codes.to(device), self.values.to(device), self.study.to(device))

    def run_on[Result](self, device: str | torch.device, job: Callable[["Table"], Result]) -> Result:
        """`job` of this table on the device that the user asked for."""
        cells = self.n_rows * len(self.variables)
        return run_on(device, self.device, cells, lambda at: job(self.to(at)), self.values.numel())

    def subsample(self, rows: torch.Tensor) -> "Table":
        """The table of the rows at these indices. `columns` still describes the whole table."""
        codes, values = self.codes[:, rows].contiguous(), self.values[:, rows].contiguous()
        return Table(self.columns, codes, values, self.study.of_rows(rows))
