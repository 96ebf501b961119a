"""The choices of `data` and `method` for systems that evolve in time."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from torchtam import dynamics
from torchtam.dynamics.learning import check_level
from torchtam.dynamics.oracle import MAX_ORACLE_NODES, Step
from torchtam.experiments.config import Data, Method, at_least
from torchtam.simulate import processes
from torchtam.simulate.processes import Events, Series

_MOST_DRAWS = 10_000


@dataclass
class Process(Data):
    d: int
    hidden: int
    edges_per_node: float

    kind: ClassVar[str] = "process"

    def __post_init__(self) -> None:
        processes.check_system(self.d, self.hidden, self.edges_per_node)

    def system(self, seed: int) -> torch.Tensor:
        return processes.random_system(
            self.d, hidden=self.hidden, edges_per_node=self.edges_per_node, seed=seed
        )


@dataclass
class Autoregression(Process):
    n: int
    binary: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(1, n=self.n)

    def draw(self, seed: int) -> Series:
        simulator = processes.binary_autoregression if self.binary else processes.autoregression
        return simulator(self.system(seed), self.n, hidden=self.hidden, seed=seed)


@dataclass
class OrnsteinUhlenbeck(Process):
    n: int
    dt: float

    def __post_init__(self) -> None:
        super().__post_init__()
        processes.check_positive(n=self.n, dt=self.dt)

    def draw(self, seed: int) -> Series:
        return processes.ornstein_uhlenbeck(
            self.system(seed), self.n, dt=self.dt, hidden=self.hidden, seed=seed
        )


@dataclass
class Hawkes(Process):
    horizon: float

    def __post_init__(self) -> None:
        super().__post_init__()
        processes.check_positive(horizon=self.horizon)

    def draw(self, seed: int) -> Events:
        return processes.hawkes(self.system(seed), self.horizon, hidden=self.hidden, seed=seed)


@dataclass
class RandomDMG(Data):
    """Graphs as in Appendix F of Mogensen, Malinsky and Hansen (2018)."""

    d: int
    max_edges: int | None

    kind: ClassVar[str] = "separation oracle"

    def __post_init__(self) -> None:
        at_least(0, max_edges=self.max_edges)
        if not 1 <= self.d <= MAX_ORACLE_NODES:
            raise ValueError(f"d must be from 1 to {MAX_ORACLE_NODES}, not {self.d}")

    def draw(self, seed: int) -> dynamics.DMG:
        rng = np.random.default_rng(seed)
        for _ in range(_MOST_DRAWS):
            directed, bidirected = (
                rng.random((self.d,) * 2) < rng.uniform(0, most) for most in (1 / 2, 1 / 4)
            )
            graph = dynamics.DMG.from_matrices(range(self.d), directed, np.triu(bidirected))
            largest = graph.maximal()
            if self.max_edges is None or len(largest.directed) + len(largest.bidirected) <= self.max_edges:
                return graph
        raise ValueError(f"data.max_edges: none of {_MOST_DRAWS:,} graphs had so few edges")


@dataclass
class LearnDynamics(Method):
    """Scored against the maximal graph, without loops."""

    level: float
    lags: int | None
    timescale: float | None

    kind: ClassVar[str] = "process"
    metrics: ClassVar[tuple[str, ...]] = ("f1", "bidirected_f1", "exact", "edges")

    def __post_init__(self) -> None:
        check_level(self.level)
        at_least(1, lags=self.lags)
        if self.timescale is not None:
            processes.check_positive(timescale=self.timescale)

    def warm_up(self, device: str) -> None:
        system = processes.random_system(3)
        for problem in (processes.hawkes(system, 200), processes.binary_autoregression(system, 200)):
            LearnDynamics(self.name, self.level, None, None).fit(problem, seed=0, device=device)

    def fit(self, problem: Series | Events, *, seed: int, device: str) -> dynamics.Dynamics:
        if isinstance(problem, Series):
            return dynamics.learn(problem.values, level=self.level, lags=self.lags, device=device)
        return dynamics.learn_events(*problem[:2], level=self.level, timescale=self.timescale, device=device)

    def evaluate(self, estimate: dynamics.Dynamics, problem: Series | Events) -> dict[str, float]:
        return scores(estimate.graph, problem.graph)

    def details(self, estimate: dynamics.Dynamics, problem: Any) -> dict[str, Any]:
        graph = estimate.graph.without_loops()
        return {
            "device": estimate.settings["device"],
            "graph": graph.directed,
            "bidirected": graph.bidirected,
        }


@dataclass
class LearnFromOracle(Method):
    prune_round_trips: bool

    kind: ClassVar[str] = "separation oracle"
    metrics: ClassVar[tuple[str, ...]] = (
        "separation_tests",
        "separation_removed",
        "pruning_removed",
        "potential_tests",
        "potential_removed",
        "exact",
    )

    def fit(self, problem: dynamics.DMG, *, seed: int, device: str) -> list[Step]:
        return dynamics.oracle_steps(
            problem.nodes, problem.separated, prune_round_trips=self.prune_round_trips
        )

    def evaluate(self, estimate: list[Step], problem: dynamics.DMG) -> dict[str, float]:
        counts = {
            f"{step.name}_{what}": getattr(step, what) for step in estimate for what in ("tests", "removed")
        }
        counts["exact"] = int(estimate[-1].graph == problem.maximal())
        return {name: counts[name] for name in self.metrics}


def scores(estimate: dynamics.DMG, truth: dynamics.DMG) -> dict[str, float]:
    """Against the truth's maximal graph, loops left out."""
    found, wanted = estimate.without_loops(), truth.maximal().without_loops()

    def f1(ours: list[Any], theirs: list[Any]) -> float:
        return 2 * len(set(ours) & set(theirs)) / (len(ours) + len(theirs)) if ours or theirs else 1.0

    return {
        "f1": f1(found.directed, wanted.directed),
        "bidirected_f1": f1(found.bidirected, wanted.bidirected),
        "exact": int(found == wanted),
        "edges": len(found.directed) + len(found.bidirected),
    }
