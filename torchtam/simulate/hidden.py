"""Simulations with some nodes left out."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from torchtam.data.table import Name
from torchtam.graphs.ancestral import Mixed, maximal_ancestral
from torchtam.graphs.pag import pag_of
from torchtam.simulate.models import Simulation, read_dag
from torchtam.simulate.seeds import HIDDEN, generator_for, uniform


class PartialSimulation(NamedTuple):
    """The columns that `hide` leaves, with all that they can tell of the true graph.

    Example:
        >>> from torchtam import simulate
        >>> fork = simulate.sample([[0, 1, 1], [0, 0, 0], [0, 0, 0]], "add", 100, seed=0)
        >>> data, pag, names, hidden = simulate.hide(fork)
        >>> data.shape, pag.tolist(), names, hidden
        (torch.Size([100, 2]), [[0, 1], [1, 0]], [1, 2], [0])
    """

    data: torch.Tensor
    pag: torch.Tensor
    """The true PAG, with marks as in `Structure.pag`."""
    names: list[Name]
    hidden: list[Name]


def hide(
    simulation: Simulation, nodes: Iterable[Name] | None = None, *, share: float = 0.1, seed: int = 0
) -> PartialSimulation:
    """Drop the columns named in `nodes`, or else a random `share` of all columns, and at least one.

    Random ones are drawn from the nodes with two children or more, so there may be fewer, or none.

    Example:
        >>> from torchtam import simulate
        >>> dag = simulate.random_dag("er", 10, edges_per_node=2, seed=0)
        >>> simulate.hide(simulate.sample(dag, "gaussian", 100, seed=0), share=0.2).data.shape
        torch.Size([100, 8])
    """
    check_hidden_share(share)
    data, dag, names = simulation
    if nodes is None:
        order = uniform(generator_for(seed, HIDDEN), len(names)).argsort()
        common_causes = order[dag.cpu().sum(1)[order] >= 2].tolist()
        nodes = [names[node] for node in common_causes[: max(round(share * len(names)), share > 0)]]
    hidden = _positions([nodes] if isinstance(nodes, str | int) else nodes, names)
    shown = [node for node in range(len(names)) if node not in hidden]
    return PartialSimulation(
        data[:, shown], true_pag(dag, hidden), [names[i] for i in shown], [names[i] for i in hidden]
    )


def true_pag(dag: Any, hidden: Iterable[int] = ()) -> torch.Tensor:
    """The PAG that endless rows of a DAG would give without the nodes at the positions `hidden`.

    It is int8, over the other nodes in their order, with marks as in `Structure.pag`.

    Example:
        >>> from torchtam import simulate
        >>> simulate.true_pag([[0, 1, 0], [0, 0, 0], [0, 1, 0]]).tolist()  # 0 o-> 1 <-o 2
        [[0, 2, 0], [1, 0, 1], [0, 2, 0]]
    """
    matrix = read_dag(dag)
    marks = pag_of(maximal_ancestral(Mixed.of(matrix, _positions(hidden, list(range(len(matrix)))))))
    return torch.from_numpy(marks).to(dag.device if isinstance(dag, torch.Tensor) else "cpu")


def check_hidden_share(share: float) -> None:
    if not 0 <= share <= 1:
        raise ValueError(f"hidden nodes must be a share of the columns from 0 to 1, not {share}")


def _positions(nodes: Iterable[Name], names: list[Name]) -> list[int]:
    nodes = list(nodes)
    if unknown := [node for node in nodes if node not in names]:
        raise ValueError(f"cannot hide {unknown[0]!r}: the graph has no such node")
    return sorted({names.index(node) for node in nodes})
