"""`learn`: from data to a Structure."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch

from torchtam.api.bootstrap import resample
from torchtam.api.first_run import compile_once
from torchtam.api.fitting import Fit
from torchtam.api.indicators import OneHotGroups
from torchtam.api.notes import notes
from torchtam.api.options import NamedPairs, Options, Threshold, Tiers
from torchtam.api.progress import Progress
from torchtam.api.structure import Direction, Edge, Structure
from torchtam.clock import GRACE, until
from torchtam.data.kinds import Scales, Selection
from torchtam.data.table import Table
from torchtam.devices import CPU
from torchtam.information.choice import is_counted
from torchtam.preprocessing import Schema, TableEncoder
from torchtam.preprocessing.one_hot import find_groups
from torchtam.ranks import gather, share_until, together
from torchtam.search.confidence import confidence
from torchtam.search.knowledge import Knowledge
from torchtam.search.orientation import directed_by_knowledge

if TYPE_CHECKING:
    from torchtam.hidden.trust import Claim


def learn(
    data: Any,
    *,
    method: str = "auto",
    boundary: str = "pps",
    masking: str = "single",
    estimator: str | None = None,
    kappa: Threshold = None,
    omega: Threshold = None,
    theory_constant: float = 1.0,
    required_edges: NamedPairs | None = None,
    forbidden_edges: NamedPairs | None = None,
    temporal_order: Tiers | None = None,
    max_parents: int | None = None,
    categorical: Selection = None,
    continuous: Selection = None,
    ordinal: Scales = None,
    ignore: Selection = None,
    missing: Any = None,
    intervened: Any = None,
    weights: Any = None,
    clusters: Any = None,
    hidden_causes: bool = False,
    bootstrap: int | None = 0,
    effort: float = 1.0,
    time_limit: float | None = None,
    device: str | torch.device = "auto",
    seed: int = 0,
    progress: bool | None = None,
    group: Any = None,
) -> Structure:
    """Learn a causal graph over the columns of `data`, whose rows are samples.

    Args:
        data: A tensor on any device, an array, a data frame, a file's path or an iterable of batches.
        method: "auto" (entropy orders, refined by search), "tam" or "min-entropy".
        boundary: "pps" grows each node's parents; "backward" starts from all earlier nodes.
        masking: TAM masks on each new node of a layer ("single") or on the whole layer ("joint").
        estimator: None counts nominal tables and fits curves to others. "miller-madow", "plugin" and
            "wu-yang" count, "gaussian" is linear, and "knn" uses nearest neighbours.
        kappa: The least information, in nats, that makes a parent. None calibrates it to the data;
            "theory" is `theory_constant` times the rate of Theorem E.2.
        omega: Likewise, the least information that masks a node.
        theory_constant: The factor on the "theory" thresholds.
        required_edges, forbidden_edges: (source, target) pairs of column names.
        temporal_order: Tiers of columns, earliest first. No edge leads to an earlier tier.
        max_parents: The most parents of any node.
        categorical, continuous: Columns whose kind should not be guessed.
        ordinal: Columns whose levels are a scale. Text needs a dict from the name to the levels, lowest
            first; None there orders a column by value.
        ignore: Columns to leave out, whatever they hold. They stay in the result, as nodes of their own.
        missing: Further numbers or labels that stand for a missing value, in any column.
        intervened: A column that names what each row's experiment set (blank for nothing), or a Boolean
            mask [rows, columns] of the cells that were set.
        weights: Sampling weights, as a column's name or one number for each row.
        clusters: The column, or up to three, or a vector, whose values group correlated rows, such as a
            patient number or a date. None detects such columns, and False takes the rows as independent.
        hidden_causes: Whether columns may share causes that the table lacks. The result is then a partial
            ancestral graph: see `Structure.pag` and each edge's `relation`.
        bootstrap: How many subsamples to learn from as well, to see how stable each edge is.
        effort: Scales the work of "auto". It is a count, not a time, so results repeat.
        time_limit: Seconds after which the best graph so far is returned, marked `cut_short`.
        device: "auto", "cpu" or a CUDA device. The result lives on the data's own device.
        seed: For the search, the missing cells and the subsamples.
        progress: Whether a long run shows a bar. None shows it on a terminal.
        group: A torch.distributed process group. Every rank calls `learn` with its own rows and the same
            options, and gets the graph of all rows.

    Raises:
        ValueError: The data or an option is unusable. The message names the cause.

    Example:
        >>> import torchtam
        >>> table = torchtam.simulate.example_table()
        >>> found = torchtam.learn(table, temporal_order=[["weather"], ["traffic"]], max_parents=3)
        >>> sorted(source for source, target in found.edges if target == "traffic")
        ['roadworks', 'weather']
    """
    keywords = dict(locals())
    if group is None:
        return _learn(data, Options.among(keywords))
    homes = []

    def learn_shard() -> Structure:
        found = _learn(data, check_ranks_agree(Options.among(keywords)))
        homes.append(found.device)
        return found.to(CPU)

    return together(group, learn_shard).to(homes[0])


def check_ranks_agree(options: Options) -> Options:
    """Return `options`, or raise ValueError if another rank has other ones."""
    first, *others = gather(options.settings())
    for rank, settings in enumerate(others, 1):
        if differing := [name for name, value in settings.items() if value != first[name]]:
            raise ValueError(f"every rank needs the same options, but rank {rank} has another {differing[0]}")
    return options


def _learn(data: Any, options: Options) -> Structure:
    compile_once()
    deadline, encoder = _compute_deadline(options), TableEncoder(**options.get_encoder_options())
    raw_table = encoder.read_table(data)
    home = data.device if isinstance(data, torch.Tensor) else raw_table.device
    share_until(deadline := max(deadline, time.perf_counter()))

    def preprocess_and_search(table: Table) -> Structure:
        with until(deadline + GRACE):
            table = encoder.fit_transform_table(table)
        return _search_table(table, encoder.schema, options, deadline, encoder.notes)

    return raw_table.run_on(options.device, preprocess_and_search).to(home)


def learn_table(table: Table, options: Options) -> Structure:
    """Learn the graph of a table that is already encoded, on the table's device."""
    compile_once()
    schema = Schema(table.columns, tuple(find_groups(table)))
    return _search_table(table, schema, options, _compute_deadline(options))


def _compute_deadline(options: Options) -> float:
    return time.perf_counter() + (math.inf if options.time_limit is None else options.time_limit)


def _search_table(
    table: Table, schema: Schema, checked: Options, deadline: float, encoder_notes: Sequence[str] = ()
) -> Structure:
    knowledge = Knowledge.from_names(
        table.names,
        checked.required_edges or (),
        checked.forbidden_edges or (),
        checked.temporal_order or (),  # type: ignore[arg-type]
        checked.max_parents,
    )
    indicators = OneHotGroups(table, knowledge, schema.one_hot_groups if checked.method == "auto" else ())
    table, knowledge = indicators.table, indicators.knowledge
    with Progress(checked.progress) as report:
        fit = Fit(table, knowledge, checked, deadline, report)
        claims = fit.claims() if checked.hidden_causes else None
        bootstrap = resample(table, knowledge, checked, deadline, report) if checked.bootstrap else None
    cut_short = fit.cut_short or (bootstrap.replicates if bootstrap else 0) < (checked.bootstrap or 0)
    digits = 17 if is_counted(table, checked.estimator) else 5  # regressions sum in float32
    edges = tuple(
        _edges(table, fit, knowledge, digits)
        if claims is None
        else _relations(table, fit, claims, knowledge, digits)
    )
    found = Structure(
        table.columns,
        edges,
        table.n_rows,
        checked.settings(),
        (*encoder_notes, *notes(table, fit, checked, cut_short, len(edges))),
        cut_short,
        fit.order_contradicted,
        bootstrap,
        CPU,
        fit.placed_layers(),
    )
    return indicators.spread(found)


def _edges(table: Table, fit: Fit, knowledge: Knowledge, digits: int) -> Iterator[Edge]:
    names, grounds, signs = table.names, fit.grounds(), fit.signs()
    by_knowledge = directed_by_knowledge(fit.parents, knowledge)
    for pair in sorted((parent, node) for node, found in enumerate(fit.parents) for parent in found):
        found, is_required = grounds.get(pair), knowledge.required[pair]
        direction: Direction = "prior" if pair in by_knowledge else "assumed"
        if found and found.is_decisive and not is_required:
            direction = "data"
        strength = _rounded(found.information, digits) if found else 0.0
        chance = 1.0 if is_required else confidence(found, is_directed=pair in by_knowledge) if found else 0.0
        yield Edge(names[pair[0]], names[pair[1]], strength, direction, round(chance, 3), signs.get(pair, 0))


def _relations(
    table: Table, fit: Fit, claims: "list[Claim]", knowledge: Knowledge, digits: int
) -> Iterator[Edge]:
    names, dependences = table.names, fit.dependences(claim[:2] for claim in claims)
    for claim in sorted(claims):
        pair = claim.source, claim.target
        (information, sign), is_required = dependences.get(pair, (0.0, 0)), knowledge.required[pair]
        chance = 1.0 if is_required else claim.confidence
        direction: Direction = "prior" if claim.is_given else "data" if claim.is_decisive else "assumed"
        strength = _rounded(information, digits)
        yield Edge(
            names[pair[0]], names[pair[1]], strength, direction, round(chance, 3), sign, claim.relation
        )


def _rounded(information: float, digits: int) -> float:
    return float(f"{max(information, 0.0):.{digits}g}")
