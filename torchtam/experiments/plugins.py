"""The choices of `data` and `method` that run the user's own code."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import torch

from torchtam.data.inputs import to_parts
from torchtam.data.study_input import list_cluster_columns
from torchtam.devices import CPU, choose_device
from torchtam.experiments.config import Data, existing_file
from torchtam.experiments.learners import PAG_METRICS, TableMethod
from torchtam.experiments.returned import matrix_of
from torchtam.experiments.tables import Problem, simulated
from torchtam.experiments.targets import Target
from torchtam.preprocessing.encoder import DESIGN_OPTIONS, TYPE_OPTIONS
from torchtam.simulate import Simulation


@dataclass
class PluginData(Data):
    """The target gets `seed`, and returns a table and its true graph or None."""

    config: dict[str, Any]

    def __post_init__(self) -> None:
        if self.config.get("seed") is not None:
            raise ValueError("seed cannot be set here, since each replication gets its own")
        self.target = Target(self.config, verbs=("__call__",))
        self.target.check(0, ["seed"])

    def settings(self) -> dict[str, Any]:
        return {"name": self.name} | self.target.settings() | self._file_digest()

    def files(self) -> list[Path]:
        """Other arguments that name a file may be for the target to write to."""
        with suppress(ValueError, OSError):
            return [existing_file("path", str(self.config.get("path")))]
        return []

    def draw(self, seed: int) -> Problem:
        drawn = self.target.built({"seed": seed}, always=True)()
        if isinstance(drawn, Simulation):
            return simulated(drawn)
        if not isinstance(drawn, tuple | list) or len(drawn) != 2:
            raise ValueError(
                f"{self.target.path} must return (table, true graph or None), not {_described(drawn)}"
            )
        table, graph = drawn
        if isinstance(table, dict | list):
            table = pd.DataFrame(table)
        if len(getattr(table, "shape", ())) != 2:
            raise ValueError(
                f"{self.target.path} must return a table of [rows, columns] first, not {_described(table)}"
            )
        names = [name for part in to_parts(table) for name in part.names]
        if graph is None:
            return Problem(table, names, None)
        truth = _read(self.target, graph, names)
        return (
            Problem(table, names, truth)
            if truth.dtype == torch.bool
            else Problem(table, names, None, pag=truth)
        )


@dataclass
class PluginMethod(TableMethod):
    """The target gets the table, and returns a graph in any form that `matrix_of` reads."""

    config: dict[str, Any]

    def __post_init__(self) -> None:
        self.target = Target(self.config, verbs=("fit", "__call__"))
        self.target.check(1, ["seed", "device", *TYPE_OPTIONS, *DESIGN_OPTIONS])

    def settings(self) -> dict[str, Any]:
        return {"name": self.name} | self.target.settings()

    def metrics_on(self, data: Data) -> tuple[str, ...]:
        """Only its result will tell whether it learns a PAG."""
        return tuple(dict.fromkeys([*super().metrics_on(data), *PAG_METRICS]))

    def timed_fit(self, problem: Problem, *, seed: int, device: str) -> tuple[torch.Tensor, float]:
        table, shown = self._shown(problem)
        chosen = choose_device(device, CPU, math.prod(table.shape)) if self.target.takes("device") else CPU
        offers = dict.fromkeys(TYPE_OPTIONS + DESIGN_OPTIONS) | problem.kinds | problem.study
        learn = self.target.built(offers | {"seed": seed, "device": str(chosen)})
        start = time.perf_counter()
        graph = learn(table)
        if chosen.type == "cuda":
            torch.cuda.synchronize(chosen)
        seconds = time.perf_counter() - start
        found = _read(self.target, graph, [problem.names[column] for column in shown])
        whole = found.new_zeros((len(problem.names),) * 2)
        whole[torch.tensor(shown)[:, None], shown] = found
        return whole.to(chosen), seconds

    def _shown(self, problem: Problem) -> tuple[Any, list[int]]:
        """The table for the target, and which columns it has: none that the target would take for data."""
        if "weights" in problem.study and not self.target.takes("weights"):
            raise ValueError(f"{self.name} cannot use weights, since it has no parameter of that name")
        if not isinstance(problem.table, pa.Table):
            return problem.table, list(range(len(problem.names)))
        apart = {
            "ignore": problem.kinds.get("ignore") or [],
            "intervened": [problem.study.get("intervened")],
            "clusters": list_cluster_columns(problem.study.get("clusters")),
        }
        hidden = {
            name for keyword, names in apart.items() if not self.target.takes(keyword) for name in names
        }
        shown = [column for column, name in enumerate(problem.names) if name not in hidden]
        frame = problem.table.select(shown).to_pandas()
        # Files are read into the narrowest integers, on which the target's arithmetic would overflow.
        return frame.astype(dict.fromkeys(frame.select_dtypes(["int8", "int16", "int32"]), "int64")), shown


def _read(target: Target, graph: Any, columns: Sequence[Any]) -> torch.Tensor:
    try:
        return matrix_of(graph, columns)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{target.path} returned {_described(graph)} as its graph: {error}") from error


def _described(value: Any) -> str:
    size = f" of {len(value)}" if isinstance(value, tuple | list) else ""
    return "None" if value is None else f"a value of type {type(value).__name__}{size}"
