"""Sums of products of factors: variable elimination.

The order is opt_einsum's greedy one. On large networks, eliminating by least fill can be thousands of times
cheaper, so it is tried where the greedy order is costly.

A factor has an axis for every variable of its scope, in increasing order, and a last axis for the rows, of
length one if it is the same for all of them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import chain
from typing import Any, NamedTuple

import torch
from opt_einsum.paths import greedy
from torch import Tensor

Scope = tuple[int, ...]

LOG_ZERO = -1e200
"""Stands in for minus infinity where a sum of nothing but zeros would spoil the gradients."""
_WORTH_A_SECOND_TRY = 50_000


class Summation(NamedTuple):
    operands: list[tuple[int, list[int] | None]]
    """The place of each among the factors and the steps' results, and the shape that lines it up, if any."""
    summed: list[int]


class Schedule(NamedTuple):
    steps: list[Summation]
    cells: int
    """In all the products of one row."""


@lru_cache(maxsize=1024)
def plan(scopes: tuple[Scope, ...], sizes: tuple[tuple[int, int], ...], kept: Scope) -> Schedule:
    """How to sum out all but the `kept` variables. It depends on shapes alone, so it never goes stale."""
    found = _Planner(scopes, dict(sizes), kept).greedily()
    if found.cells < _WORTH_A_SECOND_TRY:
        return found
    return min(found, _Planner(scopes, dict(sizes), kept).by_least_fill(), key=lambda plan: plan.cells)


def contract(steps: Sequence[Summation], factors: Sequence[Tensor], *, in_logs: bool) -> Tensor:
    """The logarithm of the result. Factors `in_logs` cannot underflow, but take several times as long."""
    left = dict(enumerate(factors))
    for place, (operands, summed) in enumerate(steps, len(left)):
        lined_up = [left.pop(i).view(shape) if shape else left.pop(i) for i, shape in operands]
        product = reduce(torch.add if in_logs else torch.mul, lined_up)
        if summed:
            product = product.clamp(min=LOG_ZERO).logsumexp(summed) if in_logs else product.sum(summed)
        left[place] = product
    # Filling in a zero stops its gradient, which would be NaN.
    if in_logs:
        return product.masked_fill(product <= LOG_ZERO, -torch.inf)
    return product.masked_fill(product == 0, 0).log()


class _Planner:
    def __init__(self, scopes: Sequence[Scope], size: dict[int, int], kept: Scope) -> None:
        self._scopes, self._size, self._kept = list(scopes), size, kept
        self._uses, self._steps, self._cells = Counter(chain(kept, *scopes)), list[Summation](), 0
        self._left = [self._join(places) for places in _nested(scopes)]

    def greedily(self) -> Schedule:
        left = self._left
        sets: Any = [frozenset(self._scopes[place]) for place in left], frozenset(self._kept), self._size
        for positions in greedy(*sets) if left else ():
            left.append(self._join([left.pop(position) for position in sorted(positions, reverse=True)]))
        return Schedule(self._steps, self._cells)

    def by_least_fill(self) -> Schedule:
        for variable in _least_fill_order(self._scopes, self._size, self._kept):
            holding = [place for place in self._left if variable in self._scopes[place]]
            if len(holding) > 1:
                self._left = [place for place in self._left if variable not in self._scopes[place]]
                holding.sort(key=lambda place: self._cells_of(self._scopes[place]))
                self._left.append(reduce(lambda first, second: self._join([first, second]), holding))
        return self.greedily()

    def _join(self, places: Sequence[int]) -> int:
        """Multiply these factors, and sum out what no other one holds. Returns the place of the result."""
        members = [variable for place in places for variable in self._scopes[place]]
        joint, uses = sorted(set(members)), self._uses
        for variable in members:
            uses[variable] -= 1
        self._scopes.append(tuple(variable for variable in joint if uses[variable]))
        for variable in self._scopes[-1]:
            uses[variable] += 1
        operands = [(place, _lined_up(self._scopes[place], joint, self._size)) for place in places]
        self._steps.append(
            Summation(operands, [axis for axis, variable in enumerate(joint) if not uses[variable]])
        )
        self._cells += self._cells_of(joint) * max(len(places) - 1, 1)
        return len(self._scopes) - 1

    def _cells_of(self, scope: Sequence[int]) -> int:
        return math.prod(map(self._size.__getitem__, scope))


def _least_fill_order(scopes: Sequence[Scope], size: dict[int, int], kept: Scope) -> Iterator[int]:
    """Each time, the variable whose neighbours lack the fewest links, weighted by size (Kjaerulff 1990)."""
    near: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for variable in scope:
            near[variable].update(scope)

    def fill(variable: int) -> int:
        own, total = near[variable], sum(map(size.__getitem__, near[variable]))
        return sum(size[other] * (total - sum(map(size.__getitem__, own & near[other]))) for other in own)

    fills = {variable: fill(variable) for variable in near if variable not in kept}
    while fills:
        yield (best := min(fills, key=fills.__getitem__))
        del fills[best]
        others = near.pop(best) - {best}
        for other in others:
            near[other] = (near[other] | others) - {best}
        for other in fills.keys() & set().union(*(near[other] for other in others)):
            fills[other] = fill(other)


def _nested(scopes: Sequence[Scope]) -> list[list[int]]:
    """The places of the scopes, in groups whose last holds all the others. Joining those needs no search."""
    groups: list[list[int]] = []
    holding: dict[int | None, list[tuple[set[int], list[int]]]] = defaultdict(list)
    for place in sorted(range(len(scopes)), key=lambda place: -len(scopes[place])):
        own = set(scopes[place])
        group = next((group for wider, group in holding[min(own, default=None)] if own <= wider), None)
        if group is None:
            groups.append(group := [])
            for variable in own or [None]:
                holding[variable].append((own, group))
        group.insert(0, place)
    return groups


def _lined_up(scope: Scope, joint: list[int], size: dict[int, int]) -> list[int] | None:
    if list(scope) == joint[len(joint) - len(scope) :]:
        return None
    return [*(size[variable] if variable in scope else 1 for variable in joint), -1]
