"""The answer to a query."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from torch import Tensor

from torchtam.data.table import Column
from torchtam.preprocessing.transform import has_numeric_levels


@dataclass(frozen=True, eq=False)
class Posterior:
    """The distribution of one node, as weighted draws. An exact one draws each level once."""

    column: Column
    draws: Tensor = field(repr=False)
    """Numbers, or positions in `column.levels`."""
    weights: Tensor = field(repr=False)
    """They sum to one."""
    method: Literal["exact", "sampling"] = "sampling"
    tensor: Tensor | None = field(default=None, repr=False)
    """If it is exact, the probabilities [levels] with their gradient."""

    @property
    def effective_samples(self) -> float:
        """How many independent draws from the exact distribution these are worth."""
        return math.inf if self.method == "exact" else 1 / float(self.weights.square().sum())

    @property
    def probabilities(self) -> dict[Any, float]:
        if self.column.kind != "categorical":
            raise ValueError(f"column {self.column.name!r} is continuous: it has a mean and a std")
        shares = self.weights.new_zeros(len(self.column.levels)).index_add_(0, self.draws, self.weights)
        return dict(zip(self.column.levels, shares.tolist(), strict=True))

    @property
    def mean(self) -> float:
        return float(self.weights @ self._numbers())

    @property
    def std(self) -> float:
        return float(self.weights @ (self._numbers() - self.mean).square()) ** 0.5

    def __repr__(self) -> str:
        if self.column.kind == "continuous":
            shown = f"mean={self.mean:.4g}, std={self.std:.4g}"
        else:
            shown = str({level: round(share, 4) for level, share in self.probabilities.items()})
        return f"Posterior({self.column.name!r}, {shown}, method={self.method!r})"

    def _numbers(self) -> Tensor:
        if self.column.kind == "continuous":
            return self.draws.double()
        if not has_numeric_levels(self.column):
            raise ValueError(f"the levels of {self.column.name!r} are not numbers: use `probabilities`")
        return self.weights.new_tensor(self.column.levels)[self.draws]
