"""`markov_blanket`: the graph around one column."""

import math
from typing import Any

import torch

from torchtam.api.fitting import Fit
from torchtam.api.options import Options
from torchtam.data.kinds import Scales, Selection
from torchtam.data.table import Name, Table
from torchtam.information.leads import Leads
from torchtam.preprocessing import TableEncoder
from torchtam.search.knowledge import Knowledge
from torchtam.search.neighbourhood import neighbourhood
from torchtam.search.scanner import silent


def markov_blanket(
    data: Any,
    target: Name,
    *,
    estimator: str | None = None,
    max_parents: int | None = None,
    categorical: Selection = None,
    continuous: Selection = None,
    ordinal: Scales = None,
    ignore: Selection = None,
    missing: Any = None,
    intervened: Any = None,
    weights: Any = None,
    clusters: Any = None,
    effort: float = 1.0,
    device: str | torch.device = "auto",
    seed: int = 0,
) -> list[Name]:
    """The parents and children of `target` and its children's other parents, in the order of the columns.

    Given these, no other column tells anything about the target. Only the graph around it is learned, so
    the time grows with the number of columns and not with its square. The keywords are those of `learn`.

    Raises:
        ValueError: The data, the target or an option is unusable. The message names the cause.

    Example:
        >>> import torchtam
        >>> sorted(torchtam.markov_blanket(torchtam.simulate.example_table(), "roadworks"))
        ['traffic', 'weather']
    """
    options = Options.among(locals())
    table = TableEncoder(**options.get_encoder_options()).fit_transform(data)
    names = table.names
    if str(target) not in (spelled := list(map(str, names))):
        raise ValueError(f"the target {target!r} is not a column")
    return [names[position] for position in blanket_in(table, spelled.index(str(target)), options)]


def blanket_in(table: Table, target: int, options: Options) -> list[int]:
    """By position. Whatever looks at pairs of columns waits for the neighbourhood."""
    column, variables = table.columns[target], table.variables
    if column.reason == "constant":
        return []
    if column.kind == "ignored":
        raise ValueError(
            f"the target {column.name!r} is ignored ({column.reason}); declare it categorical or continuous"
        )
    near = sorted(variables[one] for one in neighbourhood(Leads(table), variables.index(target)))

    def fit(table: Table) -> Fit:
        knowledge = Knowledge.from_names(table.names, max_parents=options.max_parents)
        return Fit(table, knowledge, options, math.inf, silent)

    parents = table.select(near).run_on(options.device, fit).parents
    node = near.index(target)
    families = [{child, *of_child} for child, of_child in enumerate(parents) if node in {child, *of_child}]
    return [near[member] for member in sorted(set().union(*families) - {node})]
