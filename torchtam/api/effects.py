"""`effect`: from data and a graph to a total effect with its interval."""

from collections.abc import Iterator, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from torchtam.api.answers import Answer, Effect, merge_answers
from torchtam.api.effect_graph import EffectGraph, learn_effect_graph, list_stated_causes, read_effect_graph
from torchtam.api.learning import check_ranks_agree
from torchtam.api.options import NamedPairs, Options, Tiers
from torchtam.api.structure import Structure, load
from torchtam.data.kinds import Scales, Selection
from torchtam.data.names import spelling
from torchtam.data.study import Grouping
from torchtam.data.table import Name, Table
from torchtam.effects.estimand import Estimand, read_column
from torchtam.effects.groups import detect_assignment_clusters, find_label_groupings, is_constant_within
from torchtam.effects.procedure import AdjustmentPlan, estimate_adjusted_effect
from torchtam.graphs.adjustment import Adjustment
from torchtam.preprocessing import TableEncoder, encode_table
from torchtam.ranks import gather, together
from torchtam.report.summary import MOST_NAMES, listed

_KNOWLEDGE = ("temporal_order", "required_edges", "forbidden_edges", "max_parents", "hidden_causes")


@torch.no_grad()
def effect(
    data: Any,
    treatment: Name,
    outcome: Name,
    graph: Any = None,
    *,
    between: tuple[Any, Any] | None = None,
    outcome_level: Any = None,
    level: float = 0.95,
    weights: Any = None,
    intervened: Any = None,
    clusters: Any = None,
    missing: Any = None,
    categorical: Selection = None,
    continuous: Selection = None,
    ordinal: Scales = None,
    ignore: Selection = None,
    temporal_order: Tiers | None = None,
    required_edges: NamedPairs | None = None,
    forbidden_edges: NamedPairs | None = None,
    hidden_causes: bool = False,
    device: str | torch.device = "auto",
    **search: Any,
) -> Effect:
    """The average total effect of setting `treatment` on `outcome`, with an interval.

    It is a difference in the outcome's mean if that is a number or a scale, and otherwise in the probability
    of one level. The result has `estimate`, `interval` and `adjusted_for`. If assumed arrows change the
    answer, or the observed columns do not identify it, `estimate` is NaN and `answers` lists the candidates.

    Args:
        data: As in `learn`.
        graph: A result, a networkx graph, a list of edges, an edges.csv or a structure.json. None learns
            one, with the treatment before the outcome. A node without data is unobserved.
        between: The treatments (from, to). None compares the first level with the last, and for a continuous
            treatment gives the average effect per unit.
        outcome_level: The level whose probability is wanted. None takes the last, or a scale's mean.
        level: How often the interval should hold the true effect.
        weights, intervened, clusters, missing, categorical, continuous, ordinal, ignore: As in `learn`.
        device: Likewise.
        temporal_order, required_edges, forbidden_edges, hidden_causes, search: For learning the graph.
            `search` takes any other keyword of `learn`. `seed` and `group` apply to a given graph too.

    Raises:
        ValueError: The data, a name or an option is unusable. The message names the cause.

    Example:
        >>> import torchtam
        >>> table = torchtam.simulate.example_table()
        >>> edges = [("weather", "traffic"), ("roadworks", "traffic")]
        >>> found = torchtam.effect(table, "roadworks", "traffic", edges, outcome_level="jammed")
        >>> found.adjusted_for, 0 < found.interval[0] < found.estimate
        (('weather',), True)
    """
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    options = Options.among(vars(Options(**search)) | locals())
    if graph is not None and (unused := [key for key in _KNOWLEDGE if getattr(options, key)]):
        raise ValueError(f"{unused[0]} is for learning a graph; leave it out, or leave out the graph")
    if isinstance(graph, str | PathLike) and (Path(graph).suffix.lower() == ".json" or Path(graph).is_dir()):
        graph = load(graph)
    graph = list(graph) if isinstance(graph, Iterator) else graph  # it is read more than once

    def read_and_estimate() -> Effect:
        check_ranks_agree(options)
        if len(set(gather(repr((treatment, outcome, between, outcome_level, level))))) > 1:
            raise ValueError("every rank needs the same treatment, outcome, between, outcome_level and level")
        table, labels, encoder_notes = _read_table(data, graph, options)

        def estimate_on_device(table: Table) -> Effect:
            estimand = Estimand(table, treatment, outcome, between, outcome_level)
            return _Analysis(table, labels, estimand, graph, options).estimate_effect(level, encoder_notes)

        return table.run_on(options.device, estimate_on_device)

    return read_and_estimate() if options.group is None else together(options.group, read_and_estimate)


def _read_table(data: Any, graph: Any, options: Options) -> tuple[Table, Sequence[Grouping], Sequence[str]]:
    """Return the encoded `data`, the groupings by its ignored label columns, and the encoder's notes."""
    if isinstance(graph, Structure):
        return encode_table(data, graph, **options.get_encoder_options()), (), ()
    encoder = TableEncoder(**options.get_encoder_options())
    raw_table = encoder.read_table(data)
    table = encoder.fit_transform_table(raw_table)
    return table, raw_table.study.groupings if table.n_rows == raw_table.n_rows else (), encoder.notes


class _Analysis:
    """Decides the role of each column and grouping of `table` in estimating `estimand` under `graph`."""

    def __init__(
        self, table: Table, labels: Sequence[Grouping], estimand: Estimand, graph: Any, options: Options
    ) -> None:
        self._table, self._estimand, self._seed = table, estimand, options.seed
        groupings = [*table.study.groupings]
        if options.clusters is None:
            groupings += detect_assignment_clusters(table, estimand)
        if options.clusters is not False:
            # Groups that the user calls a cause are adjusted for even if their effect was too weak to detect.
            stated = list_stated_causes(graph, options, table.names[estimand.treatment])
            stated -= {spelling(each.name) for each in groupings}
            groupings += find_label_groupings(table, labels, stated)
        self._graph: EffectGraph = (
            learn_effect_graph(table, estimand, groupings, options)
            if graph is None
            else read_effect_graph(graph, table, estimand, groupings)
        )
        self._groupings, self._names = groupings, self._graph.graph.names
        # The levels of the treatment and of its effects are not sampling units. A cluster's dose can be.
        treatment = table.columns[estimand.treatment]
        affected = self._graph.find_descendants() | ({treatment.name} if treatment.levels else set())
        self._clusters = [each for each in groupings if each.is_declared or each.name not in affected]
        cells = read_column(table, estimand.treatment)
        self._assigning = {
            each.name for each in groupings if not each.is_temporal and is_constant_within(cells, each.index)
        }
        self._unadjusted = dict[Name | None, None]()

    def estimate_effect(self, level: float, encoder_notes: Sequence[str]) -> Effect:
        """Return the effect under every reading of the graph, with intervals whose coverage is `level`."""
        estimand, unobserved = self._estimand, self._find_unobserved()
        adjustments = self._graph.find_adjustments(list(unobserved))
        answers = merge_answers(self._estimate_answer(adjustment, level) for adjustment in adjustments)
        is_estimated = any(answer.n_rows for answer in answers)
        notes = [*encoder_notes, *estimand.notes, *self._graph.notes]
        notes += self._describe_graph(list(unobserved.values()))
        notes += self._describe_groupings() if is_estimated else ()
        ends = self._names[estimand.treatment], self._names[estimand.outcome]
        return Effect(*ends, answers, level, estimand.change, estimand.measure, tuple(notes))

    def _find_unobserved(self) -> dict[int, str]:
        """Return the nodes that have edges but no data, each with its description."""
        columns, grouping_names = self._table.columns, {each.name for each in self._groupings}
        reasons = {
            node: f"ignored: {column.reason}"
            for node, column in enumerate(columns)
            if column.kind == "ignored" and column.reason != "constant" and column.name not in grouping_names
        }
        reasons |= dict.fromkeys(range(len(columns), len(self._names)), "not a column")
        marks = self._graph.graph.marks
        return {node: f"{self._names[node]!r} ({why})" for node, why in reasons.items() if marks[node].any()}

    def _estimate_answer(self, adjustment: Adjustment, level: float) -> Answer:
        names, usable = self._names, set(self._table.variables)
        assuming = tuple((names[source], names[target]) for source, target in adjustment.assuming)
        if adjustment.covariates is None:
            return Answer(0.0, (0.0, 0.0), assuming=assuming)
        default_names = {each.name for each in self._graph.default_groupings}
        required_names = {names[node] for node in adjustment.covariates}
        weak = self._graph.find_weak_covariates(adjustment.covariates) & usable
        chosen = [each for each in self._groupings if each.name in default_names | required_names]
        absorbed = [each for each in chosen if each.name not in self._assigning]
        # A number that describes the treated clusters is still a covariate, but their labels are not.
        labels = {
            node
            for node, column in enumerate(self._table.columns)
            if column.name in self._assigning and column.kind != "continuous"
        }
        self._unadjusted |= dict.fromkeys(names[node] for node in adjustment.covariates if node in labels)
        covariates, weak = (set(adjustment.covariates) & usable) - labels, weak - labels
        plan = AdjustmentPlan(sorted(covariates), sorted(weak), absorbed, self._clusters)
        estimate = estimate_adjusted_effect(self._table, self._estimand, plan, self._seed)
        adjusted = {
            *(names[node] for node in {*adjustment.covariates, *weak} - labels),
            *(each.name for each in absorbed),
        }
        adjusted_for = (*(name for name in names if name in adjusted), *["clusters"] * (None in adjusted))
        interval = estimate.compute_interval(level)
        return Answer(
            estimate.value, interval, adjusted_for, assuming, estimate.row_count, estimate.unmatched
        )

    def _describe_graph(self, unobserved: Sequence[str]) -> Iterator[str]:
        graph, treatment = self._graph.graph, self._estimand.treatment
        if unobserved:
            yield f"These nodes have no data, and count as unobserved: {', '.join(unobserved)}."
        if graph.is_pag and (graph.is_assumed | graph.is_assumed.T)[treatment].any():
            name = graph.names[treatment]
            yield f"Some of the graph's marks at {name} are only assumed, and were taken as drawn."

    def _describe_groupings(self) -> Iterator[str]:
        graph, names = self._graph, self._names
        stated = {None, *(names[node] for node in graph.earlier), *self._assigning}
        if assumed := [each for each in graph.default_groupings if each.name not in stated]:
            yield (
                f"The treatment is taken to have no effect on {_list_groupings(assumed)}."
                " If it has, say so with temporal_order."
            )
        if self._clusters:
            yield f"The interval allows for correlation within {_list_groupings(self._clusters)}."
        if unadjusted := [each for each in self._groupings if each.name in self._unadjusted]:
            yield (
                f"The treatment is constant within {_list_groupings(unadjusted)}, which therefore cannot be"
                " adjusted for. The estimate assumes that those groups were treated as if at random."
            )


def _list_groupings(groupings: Sequence[Grouping]) -> str:
    return listed(["clusters" if each.name is None else each.name for each in groupings], MOST_NAMES)
