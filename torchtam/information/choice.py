"""Which source answers for a table. Each is imported on use, so that a table pays for its own alone."""

from typing import TYPE_CHECKING, TypeGuard

from torchtam.data.holes import fill_at_random
from torchtam.data.table import Kind, Table
from torchtam.information.source import Source

if TYPE_CHECKING:
    from torchtam.information.measured import MeasuredSource

COUNTING_ESTIMATORS = ("plugin", "miller-madow", "wu-yang")
CONTINUOUS_ESTIMATORS = ("gaussian", "knn")
ESTIMATORS = COUNTING_ESTIMATORS + CONTINUOUS_ESTIMATORS


def source_for(
    table: Table,
    *,
    estimator: str | None,
    unit_free: bool,
    exact: bool = False,
    completed: Source | None = None,
) -> Source:
    """The source whose variables are the rows of `table.codes`, then those of `table.values`.

    With `unit_free`, no answer changes when a continuous column is rescaled or shifted, and relations may
    be curved. An `exact` source estimates no entry of a scan that it could fit. With missing cells, each
    family has its own rows; `completed`, a source of the table with its holes filled, spares some work.
    """
    _check_fit(table, estimator)
    if is_counted(table, estimator):
        from torchtam.information.discrete import CountSource

        return CountSource.of(table, estimator or "miller-madow")
    if estimator == "knn":
        from torchtam.information.neighbours import NeighbourSource

        return NeighbourSource(table.values, table.study, table.experiments, unit_free=unit_free)
    from torchtam.information.measured import MeasuredSource
    from torchtam.information.observed import ObservedSource

    linear = estimator == "gaussian" or not unit_free
    if not isinstance(completed, MeasuredSource):
        completed = MeasuredSource(fill_at_random(table), linear=linear, unit_free=unit_free, exact=exact)
    return ObservedSource(table, completed) if table.has_holes else completed


def is_counted(table: Table, estimator: str | None) -> bool:
    """Counting estimators take no notice of the order of levels."""
    return not len(table.values) and (estimator in COUNTING_ESTIMATORS or not any(table.is_ordered))


def is_regression(source: Source) -> TypeGuard["MeasuredSource"]:
    """`isinstance`, without loading that code for a table of categories."""
    return hasattr(type(source), "straight")


def _check_fit(table: Table, estimator: str | None) -> None:
    if estimator is not None and estimator not in ESTIMATORS:
        raise ValueError(f"estimator must be one of {', '.join(ESTIMATORS)}, not {estimator!r}")
    if estimator in COUNTING_ESTIMATORS and len(table.values):
        raise ValueError(
            f"estimator {estimator!r} counts categories, but {_describe(table, 'continuous')}; "
            "leave the estimator out, or declare such columns categorical"
        )
    if len(table.codes) and (
        estimator == "knn" or (estimator == "gaussian" and is_counted(table, estimator))
    ):
        raise ValueError(
            f"estimator {estimator!r} needs continuous columns, but {_describe(table, 'categorical')}; "
            "leave the estimator out, or declare such columns continuous"
        )


def _describe(table: Table, kind: Kind) -> str:
    first, *others = (table.columns[position].name for position in table.positions(kind))
    return f"columns {first!r} and {len(others)} more are {kind}" if others else f"column {first!r} is {kind}"
