"""What a user should know about a fit, in sentences."""

from collections.abc import Iterator

from torchtam.api.fitting import Fit
from torchtam.api.options import Options
from torchtam.data.table import Table
from torchtam.report.summary import MOST_NAMES, listed


def notes(table: Table, fit: Fit, options: Options, cut_short: bool, n_edges: int) -> Iterator[str]:
    if groupings := table.study.groupings:
        columns = listed(["clusters" if g.name is None else repr(g.name) for g in groupings], MOST_NAMES)
        yield f"Rows are grouped by {columns}, and the evidence allows for their correlation."
    if table.study.weights is not None:
        yield f"Under their weights, the {table.n_rows:,} rows count as {table.effective_rows:,}."
    for position in table.always_set:
        yield f"{table.names[position]!r} was always set, or nearly, so nothing shows what it depends on."
    if fit.shifted:
        shifted = listed([repr(table.names[position]) for position in fit.shifted], MOST_NAMES)
        yield (
            f"The experiments shift {shifted} by some other route,"
            " such as a batch effect. Edges that only this explained were left out."
        )
    if cut_short:
        yield f"The search was cut short by time_limit={options.time_limit}; this is the best result so far."
    if fit.order_contradicted:
        yield "The data contradict TAM's entropy order, so directions marked 'assumed' are weak guesses."
    names = table.names
    for copy, original in sorted(fit.copies.items()):
        yield f"{names[copy]!r} is a copy of {names[original]!r}, whose edges could belong to either."
    if not n_edges:
        yield f"The graph is empty: {_why_empty(table, options, fit.cut_short)}."


def _why_empty(table: Table, options: Options, cut_short: bool) -> str:
    if len(table.variables) < 2:
        return "fewer than two columns can be used"
    if cut_short:
        return "time ran out before an edge was found"
    if options.max_parents == 0:
        return "max_parents is 0"
    if (kappa := options.thresholds(table.effective_rows, len(table.variables))[0]) is not None:
        return f"no column carries kappa={kappa:.3g} nats of information about a later one"
    permitted = " that may be joined" if options.forbidden_edges else ""
    n_rows = table.effective_rows
    return f"no columns{permitted} depend on each other more than chance explains in {n_rows:,} rows"
