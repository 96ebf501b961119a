"""PC, FCI and GES, from andrey-core. Each gets the test or score that suits the table's kinds of column."""

import importlib.util
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from torchtam.data.encoding import encode
from torchtam.experiments.config import at_least
from torchtam.experiments.learners import TableMethod
from torchtam.experiments.tables import Problem, small_problem
from torchtam.graphs.pag import ARROWHEAD, CIRCLE, NO_EDGE, TAIL

_CATEGORICAL_SCORES = {"bdeu": "local_score_BDeu", "bic": "local_score_BIC_categorical"}
_MARKS = np.array([NO_EDGE, TAIL, ARROWHEAD, CIRCLE], np.int8)
"""By andrey's codes. Its [i, j] is the mark at i's end."""


@dataclass
class Baseline(TableMethod):
    library: ClassVar[str | None] = "andrey-core"

    def __post_init__(self) -> None:
        if importlib.util.find_spec("andrey") is None:
            raise ValueError(f'{self.name} needs an extra: pip install "torchtam[baselines]"')

    def warm_up(self, device: str) -> None:
        self.fit(small_problem(), seed=0, device=device)

    def fit(self, problem: Problem, *, seed: int, device: str) -> torch.Tensor:
        if "weights" in problem.study:
            raise ValueError(f"{self.name} cannot use weights")
        table = encode(problem.table, **problem.kinds, **problem.study)  # the rows of experiments are pooled
        if gaps := [column.name for column in table.columns if column.missing and column.kind != "ignored"]:
            raise ValueError(f"{self.name} cannot use missing cells, and the column {gaps[0]!r} has some")
        cells = torch.cat([table.codes.double(), table.values.double()]).T.numpy()
        if len(table.codes) and len(table.values):
            found = self._search(cells, "mixed", list(range(len(table.codes))))
        else:
            found = self._search(cells, "categorical" if len(table.codes) else "continuous", None)
        codes = found.structure.to_numpy()
        part = _MARKS[codes.T] if self.gives_pag() else codes == 1
        # Columns that encoding ignores, such as constant ones, stay isolated.
        graph = np.zeros((len(table.columns),) * 2, part.dtype)
        graph[np.ix_(table.variables, table.variables)] = part
        return torch.from_numpy(graph)

    def _search(self, cells: np.ndarray, kind: str, categorical: list[int] | None) -> Any:
        raise NotImplementedError


@dataclass
class PC(Baseline):
    alpha: float
    max_depth: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(0, max_depth=self.max_depth)
        if not 0 < self.alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {self.alpha}")

    def _search(self, cells: np.ndarray, kind: str, categorical: list[int] | None) -> Any:
        import andrey

        test = {"categorical": "chisq", "continuous": "fisherz", "mixed": "degen_gauss"}[kind]
        search = andrey.fci if self.gives_pag() else andrey.pc
        return search(
            cells, indep_test=test, categorical=categorical, alpha=self.alpha, max_depth=self.max_depth
        )


@dataclass
class FCI(PC):
    def gives_pag(self) -> bool:
        return True


@dataclass
class GES(Baseline):
    score: str
    max_parents: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(0, max_parents=self.max_parents)
        if self.score not in _CATEGORICAL_SCORES:
            raise ValueError(f"score must be one of {', '.join(_CATEGORICAL_SCORES)}, not {self.score!r}")

    def _search(self, cells: np.ndarray, kind: str, categorical: list[int] | None) -> Any:
        import andrey

        score = {
            "categorical": _CATEGORICAL_SCORES[self.score],
            "continuous": "local_score_BIC",
            "mixed": "local_score_degen_gauss",
        }[kind]
        return andrey.ges(cells, score_func=score, categorical=categorical, max_parents=self.max_parents)
