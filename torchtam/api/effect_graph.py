"""The graph that `effect` adjusts by, given or learned, with what it says of the columns around it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from torchtam.api.learning import learn_table
from torchtam.api.options import Options
from torchtam.api.structure import Structure
from torchtam.data.names import spelling
from torchtam.data.study import Grouping
from torchtam.data.table import Name, Table
from torchtam.effects.estimand import Estimand
from torchtam.graphs.adjustment import Adjustment, dag_adjustments, pag_adjustments
from torchtam.graphs.dag import parent_sets, reached
from torchtam.graphs.given import GivenGraph, read_graph
from torchtam.graphs.pag import ARROWHEAD, ENDS, TAIL
from torchtam.preprocessing.one_hot import find_groups
from torchtam.search.knowledge import Knowledge

_MIN_TYPO_SIMILARITY = 0.8
_WEAK_EDGE_SCALE = 0.75
"""Over √rows, in nats. A path of two such edges shifts an estimate by 1.5 standard errors."""
_WEAK_EDGE_INFORMATION = 0.01
"""In nats: a partial correlation of 0.14, which is weak in a table of any size."""
_MIN_WEAK_NEIGHBOURS = 3
"""Fewer keep their edges, and the interval spans their orientations."""


@dataclass
class EffectGraph:
    """A graph whose first nodes are the columns of a table, in their order. Further nodes are unobserved."""

    graph: GivenGraph
    treatment: int
    outcome: int
    is_learned: bool = False
    default_groupings: Sequence[Grouping] = ()
    """The groupings that are adjusted for whatever the edges say."""
    earlier: frozenset[int] = frozenset()
    """The nodes that prior knowledge puts before the treatment."""
    excluded: frozenset[int] = frozenset()
    """The nodes that are never weak covariates."""
    notes: Sequence[str] = ()

    def find_adjustments(self, unobserved: Sequence[int]) -> list[Adjustment]:
        """Return the adjustment sets without `unobserved` nodes. There is none if that is not possible."""
        ends, graph = (self.treatment, self.outcome), self.graph
        # A learner may miss a cause's weak edge to the outcome (Belloni, Chernozhukov and Hansen 2014).
        if graph.is_pag:
            return pag_adjustments(graph.marks, *ends, keep_causes=self.is_learned, unobserved=unobserved)
        return dag_adjustments(
            graph.dag, graph.is_assumed, *ends, keep_causes=self.is_learned, unobserved=unobserved
        )

    def find_weak_covariates(self, covariates: Sequence[int]) -> set[int]:
        """Return the other nodes of a learned DAG that the treatment cannot affect, given `covariates`.

        Confounders whose edges are each too weak to learn can add up to a large bias.
        """
        if not self.is_learned or self.graph.is_pag:
            return set()
        others = set(range(len(self.graph.names))) - set(covariates)
        possible_children = parent_sets(self.graph.dag.T | self.graph.is_assumed)
        affected = reached(self.treatment, possible_children, others - self.earlier)
        return others - affected - self.excluded

    def find_descendants(self) -> set[Name]:
        """Return the names of the nodes that the drawn edges make descendants of the treatment."""
        is_cause = (self.graph.marks == ARROWHEAD) & (self.graph.marks.T == TAIL)
        nodes = reached(self.treatment, parent_sets(is_cause.T)) - {self.treatment}
        return {self.graph.names[node] for node in nodes}


def read_effect_graph(
    graph: Any, table: Table, estimand: Estimand, groupings: Sequence[Grouping]
) -> EffectGraph:
    """Match a user's `graph` to the columns of `table`."""
    columns = {spelling(name) for name in table.names}
    nodes = read_graph(graph).names
    absent = [node for node in nodes if node not in table.names and spelling(node) not in columns]
    for node in absent:
        _check_not_misspelled(node, table.names)
    given = read_graph(graph, [*table.names, *absent])
    for position in (estimand.treatment, estimand.outcome):
        if table.names[position] not in given.names:
            raise ValueError(f"the graph has no node {table.names[position]!r}")
    result = EffectGraph(given.over([*table.names, *absent]), estimand.treatment, estimand.outcome)
    if isinstance(graph, Structure):  # `learn` could not give an edge to a column that it ignored
        ignored = {None, *(column.name for column in graph.columns if column.kind == "ignored")}
        later = _split_tiers(graph.settings.get("temporal_order"), table.names[estimand.treatment])[1]
        result.default_groupings = [each for each in groupings if each.name in ignored - later]
    return result


def learn_effect_graph(
    table: Table, estimand: Estimand, groupings: Sequence[Grouping], options: Options
) -> EffectGraph:
    """Learn the graph of `table`, in which the `groupings` and then the treatment precede the outcome.

    The edge to the outcome is required, so that a weak effect is estimated and not taken for none.
    """
    names = table.names
    treatment, outcome = ends = names[estimand.treatment], names[estimand.outcome]
    earlier, later = _split_tiers(options.temporal_order, treatment)
    if outcome in earlier:
        raise ValueError(f"temporal_order puts the outcome {outcome!r} before the treatment {treatment!r}")
    later |= {
        names[node] for node in np.flatnonzero(_build_knowledge(names, options).precedes[estimand.treatment])
    }
    default_groupings = [each for each in groupings if each.name not in {treatment, outcome, *later}]
    roots = [each.name for each in default_groupings if each.name is not None]
    required, forbidden = list(options.required_edges or ()), list(options.forbidden_edges or ())
    kept = {*earlier, *roots, *(source for source, target in required if target in roots)}
    options = replace(
        options, forbidden_edges=forbidden + [(a, b) for a in names if a not in kept for b in roots]
    )
    if ends in map(tuple, forbidden):
        ordered = replace(options, temporal_order=options.temporal_order or ends)
    else:
        ordered = replace(options, required_edges=[*required, ends])
    structure = learn_table(table, ordered)
    graph, notes = read_graph(structure), list[str]()
    if not graph.is_pag:
        notes.append("The graph was learned from the table, which is taken to hold every common cause.")
        fixed = {*earlier, *later, *(name for edge in required for name in edge)}
        _disconnect_weak_neighbours(graph, structure, ends, fixed, table.effective_rows)
        _add_doubtful_confounders(graph, structure, ends, _build_knowledge(names, options))
    if outcome not in later and _is_contradicted(table, structure, ends, options):
        notes.append(
            f"The data contradict the direction of this effect: they say {outcome} -> {treatment}, in which"
            f" case it is 0. The estimate assumes {treatment} -> {outcome}; temporal_order settles it."
        )
    excluded = {estimand.outcome, *(node for node, name in enumerate(names) if name in later)}
    for group in find_groups(table):
        excluded |= set(group) if estimand.treatment in group or estimand.outcome in group else set()
        if estimand.treatment in group:  # the other indicators cannot be held constant while this one changes
            others = list({*group} - {estimand.treatment, estimand.outcome})
            graph.marks[others] = graph.marks[:, others] = 0
    earlier_nodes = frozenset(map(names.index, earlier))
    return EffectGraph(
        graph,
        estimand.treatment,
        estimand.outcome,
        True,
        default_groupings,
        earlier_nodes,
        frozenset(excluded),
        notes,
    )


def list_stated_causes(graph: Any, options: Options, treatment: Name) -> set[str]:
    """Return the spellings of the parents in a user's `graph`, or else of the tiers before `treatment`."""
    if graph is None:
        return set(map(spelling, _split_tiers(options.temporal_order, treatment)[0]))
    if isinstance(graph, Structure):
        return set()
    given = read_graph(graph)
    return {
        spelling(name)
        for name, marks in zip(given.names, given.marks, strict=True)
        if (marks == ARROWHEAD).any()
    }


def _split_tiers(tiers: Any, name: Name) -> tuple[set[Name], set[Name]]:
    """Return the names in the `tiers` before that of `name`, and those after it."""
    index = next((index for index, tier in enumerate(tiers or ()) if name in tier), None)
    return (
        (set(), set()) if index is None else (set().union(*tiers[:index]), set().union(*tiers[index + 1 :]))
    )


def _build_knowledge(names: Sequence[Name], options: Options) -> Knowledge:
    stated = options.required_edges or (), options.forbidden_edges or (), options.temporal_order or ()
    return Knowledge.from_names(names, *stated)  # type: ignore[arg-type]


def _disconnect_weak_neighbours(
    graph: GivenGraph, structure: Structure, ends: tuple[Name, Name], fixed: set[Name], row_count: int
) -> None:
    """Remove the edges of the neighbours of `ends` that have only weak ones, if there are several such nodes.

    They are then weak covariates, like the columns whose edges just missed the threshold. The direction of
    such an edge is arbitrary, and leaving out several confounders at once would bias the estimate. Nodes in
    `fixed` keep their edges, and so do those that the data make an effect of either end.
    """
    max_information = max(_WEAK_EDGE_SCALE / math.sqrt(row_count), _WEAK_EDGE_INFORMATION)
    weak = {name for edge in structure.edges if not set(edge).isdisjoint(ends) for name in edge} - {
        *ends,
        *fixed,
    }
    for edge in structure.edge_table:
        if edge.strength > max_information or (edge.source in ends and edge.direction == "data"):
            weak -= {edge.source, edge.target}
    if len(weak) >= _MIN_WEAK_NEIGHBOURS:
        nodes = list(map(graph.names.index, weak))
        for matrix in (graph.marks, graph.is_assumed):
            matrix[nodes] = matrix[:, nodes] = 0


def _add_doubtful_confounders(
    graph: GivenGraph, structure: Structure, ends: tuple[Name, Name], knowledge: Knowledge
) -> None:
    """A confounder whose two paths to the treatment nearly cancel looks like an effect of the outcome alone.

    So an edge out of the outcome counts as assumed, with one from the treatment beside it, unless the data
    or `knowledge` fix it.
    """
    treatment, outcome = map(graph.names.index, ends)
    for edge in structure.edge_table:
        other = graph.names.index(edge.target)
        is_open = edge.direction != "data" and knowledge.permitted[other, [treatment, outcome]].all()
        if (
            edge.source == ends[1]
            and is_open
            and graph.marks[outcome, other]
            and not graph.marks[treatment, other]
        ):
            graph.marks[other, treatment], graph.marks[treatment, other] = ENDS["causes"]
            graph.is_assumed[[treatment, outcome], other] = True


def _is_contradicted(table: Table, structure: Structure, ends: tuple[Name, Name], options: Options) -> bool:
    """Return whether the data direct a path from the outcome to the treatment when neither is put first.

    Only the two, their neighbours in `structure` and the neighbours of those are learned again.
    """
    near = set(ends)
    for _ in range(2):
        near |= {name for edge in structure.edges if not near.isdisjoint(edge) for name in edge}
    far = {position for position in table.variables if table.names[position] not in near}
    required = [edge for edge in options.required_edges or () if near.issuperset(edge)]
    free = learn_table(
        table.ignore_columns(far, "not near"), replace(options, required_edges=required, bootstrap=0)
    )
    children: list[set[int]] = [set() for _ in table.columns]
    for edge in free.edge_table:
        if edge.direction != "assumed" and edge.relation in (None, "causes"):
            children[free.names.index(edge.source)].add(free.names.index(edge.target))
    return free.names.index(ends[0]) in reached(free.names.index(ends[1]), children)


def _check_not_misspelled(node: Name, columns: Sequence[Name]) -> None:
    """Raise ValueError if `node` nearly spells a column. Names with different numbers are different."""
    numbers = re.findall(r"\d+", str(node))
    candidates = {str(name).casefold(): name for name in columns if re.findall(r"\d+", str(name)) == numbers}
    for match in get_close_matches(str(node).casefold(), candidates, 1, _MIN_TYPO_SIMILARITY):
        raise ValueError(
            f"the graph names {node!r}, which is not a column; did you mean {candidates[match]!r}?"
            f" If it is unobserved, rename it or add an empty column {node!r}"
        )
