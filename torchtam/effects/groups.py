"""How the groups of rows bear on an effect: as fixed effects, or as the units that were treated."""

import math
from collections.abc import Collection, Iterator, Sequence

import torch
from torch import Tensor

from torchtam.data.names import spelling
from torchtam.data.study import Grouping
from torchtam.data.table import Table
from torchtam.effects.estimand import Estimand, read_column
from torchtam.effects.fixed_effects import renumber_groups, sum_by_group
from torchtam.effects.screening import discretize_column, rank_dependent_columns

_MIN_CLUSTERS = 4
"""Two for each arm: one cluster shows nothing of the variance between clusters."""
_MAX_CHANCE_PROBABILITY = 1e-6
_SCREENED_ROWS = 4096
_MIN_WITHIN_FRACTION = 1 / 3
"""Of the rows: the degrees of freedom that an intercept for each group must leave."""
_MIN_NUMBERED_GROUPS = 64
_MIN_ROWS_PER_NUMBER = 3
_MIN_WINDOW_LENGTH = 8
_MIN_WINDOWS = 4
_MIN_WITHIN_VARIANCE_FRACTION = 0.1
_SEASON_LENGTHS = (4, 5, 7, 12, 24)
"""Quarters, working days, weekdays, months and hours."""


def detect_assignment_clusters(table: Table, estimand: Estimand) -> Iterator[Grouping]:
    """Yield the columns of `table` within whose values the treatment is constant, as in a cluster trial.

    The interval has to allow for these however few they are (Abadie, Athey, Imbens and Wooldridge 2023).
    """
    treatment = read_column(table, estimand.treatment)
    known = {grouping.name for grouping in table.study.groupings}
    for position in sorted(set(table.variables) - {estimand.treatment, estimand.outcome}):
        if table.names[position] in known:
            continue
        labels = read_column(table, position)
        is_observed = ~(labels.isnan() | treatment.isnan())
        observed, assigned = labels[is_observed], treatment[is_observed]
        if len(observed) < 2 * _MIN_CLUSTERS or not all(
            is_constant_within(assigned[:count], renumber_groups(observed[:count]))
            for count in (_SCREENED_ROWS, len(observed))
        ):
            continue
        index, arms = renumber_groups(observed), renumber_groups(assigned)
        cluster_arms = arms.new_zeros(int(index.max()) + 1).index_put_([index], arms)
        is_continuous = table.columns[estimand.treatment].kind == "continuous"
        is_replicated = is_continuous or cluster_arms.bincount().min() > 1
        arm_fractions = arms.bincount().double() / len(arms)
        chance = (arm_fractions[arms].log().sum() - arm_fractions[cluster_arms].log().sum()).item()
        is_repeated = _MIN_CLUSTERS <= len(cluster_arms) <= len(index) / 2
        if is_repeated and is_replicated and chance < math.log(_MAX_CHANCE_PROBABILITY):
            yield Grouping(table.names[position], index_labels(labels))


def find_label_groupings(
    table: Table, ignored: Sequence[Grouping], names: Collection[str]
) -> Iterator[Grouping]:
    """Yield a grouping for each column that is spelled as one of `names` and holds recurring labels.

    Those are the labels in `ignored`, and numbers that count from 0 or 1 to more than a basis can resolve.
    """
    candidates = [each for each in ignored if spelling(each.name) in names]
    for position in table.positions("continuous"):
        if spelling(table.names[position]) in names:
            values = read_column(table, position)
            distinct = values[~values.isnan()].unique()
            is_numbering = (
                distinct[0] in (0, 1) and distinct[-1] < 2 * len(distinct) and not distinct.frac().any()
            )
            if is_numbering and _MIN_NUMBERED_GROUPS <= len(distinct) <= len(values) / _MIN_ROWS_PER_NUMBER:
                candidates.append(Grouping(table.names[position], index_labels(values)))
    for grouping in candidates:
        if grouping.index.max() < (1 - _MIN_WITHIN_FRACTION) * len(grouping.index):
            yield grouping._replace(index=grouping.index.to(table.device))


def index_labels(labels: Tensor) -> Tensor:
    """Return the rank [rows] of each of the float `labels` among the distinct ones, or -1 for NaN."""
    return renumber_groups(labels.nan_to_num(torch.inf)).masked_fill(labels.isnan(), -1)


def separate_unlabelled(index: Tensor) -> Tensor:
    """Return `index` [rows] without gaps, and with a last group of its own for each row that holds -1."""
    is_unlabelled = index < 0
    return renumber_groups(index.where(~is_unlabelled, index.max() + is_unlabelled.cumsum(0)))


def is_constant_within(values: Tensor, index: Tensor) -> bool:
    """Return whether the `values` [rows] that are not NaN are equal within each group of `index` [rows]."""
    is_observed = ~values.isnan() & (index >= 0)
    values, index = values[is_observed], index[is_observed]
    representatives = values.new_empty(len(is_observed) + (int(index.max()) if len(index) else 0))
    return bool((representatives.index_put_([index], values)[index] == values).all())


def count_independent_values(column: Tensor, groupings: Sequence[Grouping]) -> int:
    """Return the fewest groups within which `column` [rows] is constant, or else its number of rows."""
    counts = (int(each.index.max()) + 1 for each in groupings if is_constant_within(column, each.index))
    return min(counts, default=len(column))


def build_time_factors(times: Tensor, treatment: Tensor, outcome: Tensor) -> list[Tensor]:
    """Return the finest fixed effects of the ranks `times` [rows] that leave the treatment some variance.

    That is an intercept for each time if the times repeat. Otherwise it is one for each window of consecutive
    times, and one for each phase of a season that the treatment or the outcome follows.
    """
    time_count, lengths = int(times.max()) + 1, [1]
    if len(times.unique()) > (1 - _MIN_WITHIN_FRACTION) * len(times):
        lengths = []
    lengths += [
        _MIN_WINDOW_LENGTH << k
        for k in range((time_count // (_MIN_WINDOW_LENGTH * _MIN_WINDOWS)).bit_length())
    ]
    factors, columns = [], [treatment, outcome]
    for length in lengths:
        windows = separate_unlabelled(times // length)
        centred = [_centre_within(column, windows) for column in columns]
        if (
            centred[0].square().nansum()
            >= _MIN_WITHIN_VARIANCE_FRACTION * (treatment - treatment.nanmean()).square().nansum()
        ):
            if length == 1:
                return [windows]
            factors, columns = [windows], centred
            break
    phases = {length: (times % length).where(times >= 0, -1) for length in _SEASON_LENGTHS}
    seasons = {
        length for column in columns for length in rank_dependent_columns(discretize_column(column), phases)
    }
    return factors + [separate_unlabelled(phases[length]) for length in sorted(seasons)]


def compute_peer_means(values: Tensor, index: Tensor) -> Tensor:
    """Return the mean [rows] of the other observed `values` in each row's group, or else the overall mean."""
    own_counts, own_values = (~values.isnan()).double(), values.nan_to_num(0)
    counts = sum_by_group(own_counts, index)[index] - own_counts
    return ((sum_by_group(own_values, index)[index] - own_values) / counts).where(
        counts > 0, values.nanmean()
    )


def _centre_within(values: Tensor, index: Tensor) -> Tensor:
    counts = sum_by_group((~values.isnan()).double(), index)
    return values - (sum_by_group(values.nan_to_num(0), index) / counts)[index]
