"""`check`: where the data contradict a graph."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import torch

from torchtam.api.options import Options
from torchtam.data.kinds import Scales, Selection
from torchtam.data.table import Name, Table
from torchtam.graphs.given import GivenGraph, read_graph
from torchtam.graphs.implied import implied_independences
from torchtam.information.significance import Significance
from torchtam.preprocessing import encode_table
from torchtam.preprocessing.design_effects import compute_design_effects
from torchtam.preprocessing.one_hot import find_groups


class Violation(NamedTuple):
    """Two columns that depend on each other given some others, although the graph says that they do not."""

    first: Name
    second: Name
    given: tuple[Name, ...]
    p_value: float
    """Adjusted for all the independences that were tested."""

    def __repr__(self) -> str:
        given = f" given {', '.join(map(repr, self.given))}" if self.given else ""
        size = f"= {self.p_value:.2g}" if self.p_value > 1e-300 else "< 1e-300"
        return f"{self.first!r} and {self.second!r} are dependent{given} (p {size})"


def check(
    graph: Any,
    data: Any,
    *,
    alpha: float = 0.05,
    categorical: Selection = None,
    continuous: Selection = None,
    ordinal: Scales = None,
    missing: Any = None,
    intervened: Any = None,
    weights: Any = None,
    clusters: Any = None,
    device: str | torch.device = "auto",
    seed: int = 0,
) -> list[Violation]:
    """The independences that `graph` implies and `data` reject, worst first, and each pair of columns once.

    Args:
        graph: A result of `learn`, a networkx graph, a list of edges or a file of them; a DAG or a PAG.
        data: A table, as for `learn`. Columns that are not in the graph take no part.
        alpha: The most that the chance may be of rejecting anything, if the graph is true.
        categorical, continuous, ordinal: As for `learn`. A result has its own column kinds.
        missing, intervened, weights, clusters: As for `learn`. A result's own settings serve again.
        device: "auto", "cpu" or a CUDA device.
        seed: For the shuffles and the random functions of the tests.

    Raises:
        ValueError: The graph, the data or an option is unusable. The message names the cause.

    Example:
        >>> import torchtam
        >>> table = torchtam.simulate.example_table()
        >>> edges = set(torchtam.simulate.EXAMPLE_EDGES)
        >>> torchtam.check(edges, table)
        []
        >>> worst = torchtam.check(edges - {("traffic", "arrival")}, table)[0]
        >>> sorted([worst.first, worst.second])
        ['arrival', 'traffic']
    """
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must be a number between 0 and 1, not {alpha!r}")
    Options(seed=seed)  # refuses a bad one
    kinds = {"categorical": categorical, "continuous": continuous, "ordinal": ordinal}
    if hasattr(graph, "settings") and (declared := [key for key in kinds if kinds[key] is not None]):
        raise ValueError(
            f"a result has its own column kinds; leave {declared[0]} out, or pass the result's edges"
        )
    design = {"intervened": intervened, "weights": weights, "clusters": clusters}
    table = encode_table(data, graph, missing=missing, **kinds, **design)
    stated = read_graph(graph, table.names)
    if stated.is_pag and table.study.was_set is not None:
        raise ValueError(
            "a PAG holds for rows that were only observed; drop the experiments' rows and intervened"
        )
    position = {name: position for position, name in enumerate(table.names)}

    groups = [{table.names[member] for member in group} for group in find_groups(table)]
    siblings = {name: group for group in groups for name in group}
    nodes = table.select([position[name] for name in stated.names])
    return nodes.run_on(device, lambda moved: _violations(stated, moved, siblings, alpha, seed))


def _violations(
    stated: GivenGraph, table: Table, siblings: Mapping[Name, set[Name]], alpha: float, seed: int
) -> list[Violation]:
    """`siblings` gives each one-hot column's group, whose members always depend on each other."""
    names = stated.names
    variable = {node: variable for variable, node in enumerate(table.variables)}
    constant = {node for node, column in enumerate(table.columns) if column.reason == "constant"}
    if len(variable) < 2:
        return []
    effects = compute_design_effects(table)
    significance, tests = Significance(table, seed, effects.of_pairs if effects else None), []
    for (node, given), others in implied_independences(stated.marks).items():
        others, family = (
            [o for o in others if o in variable and names[node] not in siblings.get(names[o], ())],
            [node, *(g for g in given if g not in constant)],
        )
        if others and variable.keys() >= set(family):
            target, *parents = (variable[member] for member in family)
            found = significance.log_p_values(target, tuple(parents), [variable[other] for other in others])
            tests += [
                (log_p, other, node, given) for log_p, other in zip(found.tolist(), others, strict=True)
            ]

    worst: dict[frozenset[int], Violation] = {}
    for log_p, a, b, given in sorted(test for test in tests if test[0] <= math.log(alpha / len(tests))):
        violation = Violation(
            names[a], names[b], tuple(names[g] for g in given), math.exp(log_p) * len(tests)
        )
        worst.setdefault(frozenset((a, b)), violation)
    return list(worst.values())
