"""The choices of `method` that run `torchtam.learn`, and how any graph learned from a table is scored."""

import math
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, ClassVar

import torch

import torchtam
from torchtam import metrics, simulate
from torchtam.api.options import Options
from torchtam.data.inputs import to_parts
from torchtam.data.study_input import read_study
from torchtam.devices import CPU, choose_device
from torchtam.experiments.config import Data, Method
from torchtam.experiments.tables import Problem, small_problem
from torchtam.graphs.equivalence import member
from torchtam.graphs.pag import relations

PAG_METRICS = ("pag_shd", "causal_precision", "causal_claims", "edges")


@dataclass
class TableMethod(Method):
    """`fit` returns a Boolean matrix over the table's columns, on the device that did the work.

    An undirected edge has both entries set. A PAG is a matrix of marks instead.
    """

    metrics: ClassVar[tuple[str, ...]] = ("shd", "cpdag_shd", "f1", "precision", "recall", "edges")

    def gives_pag(self) -> bool:
        return False

    def metrics_on(self, data: Data) -> tuple[str, ...]:
        return PAG_METRICS if self.gives_pag() or data.hides_nodes() else self.metrics

    def evaluate(self, estimate: torch.Tensor, problem: Problem) -> dict[str, float]:
        edges: dict[str, float] = {"edges": int((estimate | estimate.T).triu().count_nonzero())}
        if problem.pag is not None:
            return self._against_pag(estimate.cpu(), problem.pag) | edges
        if problem.truth is None:
            return edges
        found, truth = estimate.cpu(), problem.truth
        if _is_pag(estimate):
            return self._against_pag(found, simulate.true_pag(truth)) | edges
        directed = _directed_favourably(found, truth)
        return {
            "shd": metrics.shd(directed, truth),
            "cpdag_shd": metrics.cpdag_shd(found, truth, experiments=_experiments(problem)),
            "f1": metrics.f1(directed, truth),
            "precision": metrics.precision(directed, truth),
            "recall": metrics.recall(directed, truth),
        } | edges

    def details(self, estimate: torch.Tensor, problem: Problem) -> dict[str, Any]:
        names, cells = problem.names, estimate.tolist()
        edges = [
            [names[i], names[j], *([cells[j][i], cells[i][j]] if _is_pag(estimate) else [])]
            for i, j in (estimate.triu() if _is_pag(estimate) else estimate).nonzero().tolist()
        ]
        return {"device": str(estimate.device), "graph": edges}

    def _against_pag(self, estimate: torch.Tensor, truth: torch.Tensor) -> dict[str, float]:
        pag = estimate if _is_pag(estimate) else simulate.true_pag(member(estimate.numpy()))
        return {
            "pag_shd": metrics.pag_shd(pag, truth),
            "causal_precision": metrics.causal_precision(pag, truth),
            "causal_claims": sum(relation == "causes" for *_, relation in relations(pag.numpy())),
        }


@dataclass
class Learn(TableMethod):
    """The keywords of `torchtam.learn`. None leaves its default."""

    method: str | None = None
    boundary: str | None = None
    masking: str | None = None
    estimator: str | None = None
    kappa: Any = None
    omega: Any = None
    theory_constant: float | None = None
    required_edges: Any = None
    forbidden_edges: Any = None
    temporal_order: Any = None
    max_parents: int | None = None
    hidden_causes: bool | None = None
    effort: float | None = None
    time_limit: float | None = None

    def __post_init__(self) -> None:
        Options(**self._keywords())

    def gives_pag(self) -> bool:
        return bool(self.hidden_causes)

    def warm_up(self, device: str) -> None:
        _compile(device, self.gives_pag())

    def fit(self, problem: Problem, *, seed: int, device: str) -> torch.Tensor:
        chosen = choose_device(device, CPU, math.prod(problem.table.shape))
        keywords = self._keywords() | problem.kinds | problem.study
        structure = torchtam.learn(problem.table, seed=seed, device=chosen, progress=False, **keywords)
        return (structure.pag if structure.is_pag else structure.adjacency).to(chosen)

    def _keywords(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "name" and value is not None}


def _is_pag(estimate: torch.Tensor) -> bool:
    return estimate.dtype != torch.bool


def _experiments(problem: Problem) -> list[int]:
    if "intervened" not in problem.study:
        return []
    return read_study(to_parts(problem.table), problem.study["intervened"], None).experiments


def _directed_favourably(estimate: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """A method that returns an equivalence class is not charged for the directions it leaves open."""
    undirected = estimate & estimate.T
    return torch.where(undirected, torch.where(truth | truth.T, truth, undirected.triu()), estimate)


@cache
def _compile(device: str, hidden_causes: bool) -> None:
    Learn("default", hidden_causes=hidden_causes).fit(small_problem(), seed=0, device=device)
