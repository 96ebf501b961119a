"""The choices of `data` that give a table and, mostly, its true DAG."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from torchtam import simulate
from torchtam.data import file_options
from torchtam.data.encoding import encode
from torchtam.data.files import read_table
from torchtam.data.kinds import read_requests
from torchtam.data.limits import check_usable
from torchtam.experiments.config import Data, at_least, existing_file
from torchtam.graphs.given import read_graph
from torchtam.network import read_bif
from torchtam.preprocessing.encoder import DESIGN_OPTIONS
from torchtam.simulate.experiments import check_share
from torchtam.simulate.graphs import check_graph
from torchtam.simulate.hidden import check_hidden_share
from torchtam.simulate.models import check_model


@dataclass(frozen=True)
class Problem:
    table: Any
    """A tensor or an Arrow table."""
    names: list[Any]
    truth: torch.Tensor | None
    kinds: dict[str, Any] = field(default_factory=dict)
    """The keywords `categorical`, `continuous`, `ordinal` and `ignore`."""
    study: dict[str, Any] = field(default_factory=dict)
    """The keywords `intervened`, `weights` and `clusters`, where they are given."""
    pag: torch.Tensor | None = None
    """Where nodes are hidden, the true PAG, in place of `truth`."""


class Simulated(Data):
    """What the choices with the keys `experiments` and `hidden` share."""

    experiments: float | None
    hidden: float | None

    def hides_nodes(self) -> bool:
        return self.hidden is not None

    def _check_shares(self) -> None:
        check_share(self.experiments or 0)
        check_hidden_share(self.hidden or 0)
        if self.experiments and self.hides_nodes():
            raise ValueError(
                "hidden cannot go with experiments, since a PAG is of rows that were only observed"
            )

    def _problem(self, drawn: simulate.Simulation, study: dict[str, Any], seed: int) -> Problem:
        if self.hidden is None:
            return simulated(drawn, **study)
        shown = simulate.hide(drawn, share=self.hidden, seed=seed)
        return Problem(shown.data, shown.names, None, _known_kinds(shown.data), pag=shown.pag)


@dataclass
class Synthetic(Simulated):
    graph: str
    model: str
    d: int
    n: int
    edges_per_node: float
    noise: float
    levels: int
    experiments: float | None = None
    hidden: float | None = None

    def __post_init__(self) -> None:
        check_graph(self.graph, self.d, self.edges_per_node)
        check_model(self.model, self.noise, self.levels)
        self._check_shares()
        at_least(2, n=self.n)

    def draw(self, seed: int) -> Problem:
        dag = simulate.random_dag(self.graph, self.d, edges_per_node=self.edges_per_node, seed=seed)
        study = _experiments(self.experiments, self.n, self.d, seed)
        drawn = simulate.sample(
            dag, self.model, self.n, noise=self.noise, levels=self.levels, seed=seed, **study
        )
        return self._problem(drawn, study, seed)


@dataclass
class Bif(Simulated):
    path: str
    n: int
    experiments: float | None = None
    hidden: float | None = None

    def __post_init__(self) -> None:
        self.files()
        self._check_shares()
        at_least(2, n=self.n)

    def files(self) -> list[Path]:
        return [existing_file("path", self.path)]

    def draw(self, seed: int) -> Problem:
        (path,) = self.files()
        study = (
            _experiments(self.experiments, self.n, len(read_bif(path).names), seed)
            if self.experiments
            else {}
        )
        return self._problem(simulate.sample_bif(path, self.n, seed=seed, **study), study, seed)


@dataclass
class File(Data):
    """Every replication sees the same table, so they differ only in the method's seed."""

    path: str
    truth: str | None
    categorical: list[str] | None
    continuous: list[str] | None
    ordinal: Any
    ignore: list[str] | None
    intervened: str | None = None
    weights: str | None = None
    clusters: Any = None
    sep: str | None = None
    header: Any = None
    decimal: str | None = None
    sheet: str | None = None
    missing: Any = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        self._stated(self.files()[0])
        read_requests(**self._kinds())

    def files(self) -> list[Path]:
        paths = {"path": self.path, "truth": self.truth}
        return [existing_file(key, path) for key, path in paths.items() if path is not None]

    def has_truth(self) -> bool:
        return self.truth is not None

    def draw(self, seed: int) -> Problem:
        path, *truth = self.files()
        requests = read_requests(**self._kinds())
        declared = (
            {name for name, request in requests.items() if request.kind == kind}
            for kind in ("ignored", "continuous", "categorical")
        )
        table = read_table(self._stated(path), *declared)
        names = table.column_names
        study = {key: value for key in DESIGN_OPTIONS if (value := getattr(self, key)) is not None}
        check_usable(encode(table, **self._kinds()).columns, path)
        return Problem(table, names, _read_graph(truth[0], names) if truth else None, self._kinds(), study)

    def _stated(self, path: Path) -> file_options.File:
        keys = "sep", "header", "decimal", "sheet", "missing", "encoding"
        return file_options.File(path, **{key: getattr(self, key) for key in keys})

    def _kinds(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("categorical", "continuous", "ordinal", "ignore")}


def small_problem() -> Problem:
    """For a method to warm up on."""
    return simulated(simulate.sample(simulate.random_dag("tree", 6, seed=0), "add", 500, seed=0))


def _experiments(share: float | None, n: int, d: int, seed: int) -> dict[str, Any]:
    return {"intervened": simulate.random_experiments(n, d, share=share, seed=seed)} if share else {}


def simulated(simulation: simulate.Simulation, **study: Any) -> Problem:
    data, dag, names = simulation
    return Problem(data, names, dag, _known_kinds(data), study)


def _known_kinds(data: torch.Tensor) -> dict[str, Any]:
    """A simulated column's kind is known, so no method has to infer it."""
    return {"continuous" if data.is_floating_point() else "categorical": list(range(data.shape[1]))}


def _read_graph(path: Path, names: list[str]) -> torch.Tensor:
    """A reference network may have cycles."""
    try:
        graph = read_graph(path, names, acyclic=False)
        if graph.is_pag:
            raise ValueError(f"{path.name} holds a PAG; give the edges of the true DAG")
    except ValueError as error:
        raise ValueError(f"data.truth: {error}") from error
    return torch.from_numpy(graph.over(names).dag)
