"""Local search over orders, on the pool alone.

Under an order, each node takes its best pooled family among its predecessors. A climb moves one node at
a time to its best position. A kick reverses a few neighbouring edges and climbs again, and is undone
if the order ends up worse. The move is that of BOSS (Andrews and others 2023), and the kick's tuck that of
GRaSP (Lam, Andrews and Ramsey 2022).
"""

from typing import NamedTuple

import numpy as np

from torchtam.arrays import Floats, Int64
from torchtam.compiled import inner_kernel, int64, kernel, lowest_bit, step, uint64
from torchtam.graphs.dag import Adjacency
from torchtam.information.source import Indices
from torchtam.search.pool import Families

DRAWS_PER_KICK = 8
_SMALLEST_GAIN = 1e-3


class _Climber(NamedTuple):
    members: Indices
    n_members: Indices
    masks: Int64
    scores: Floats
    precedes: Adjacency
    is_bound: Adjacency
    """Whether `precedes` mentions the node."""
    first_user: Int64
    users: Int64
    """From first_user[v] on: (node, bit) for each node that has v as a member."""
    order: Int64
    position: Int64
    usable: Int64
    """The mask of each node's members that come before it."""
    choice: Int64
    """The index of each node's family."""
    visits: Floats
    queue: Int64
    """A ring of nodes that may have a better position, followed by its head and tail."""
    queued: Int64
    benefits: Floats


@kernel
def explore(
    pool: Families, precedes: Adjacency, is_bound: Adjacency, order: Int64, draws: Int64
) -> tuple[Int64, Floats]:
    """Improve `order` in place, with one kick for each row of draws.

    Returns each node's family, and for every family the least loss of an order that used it.
    """
    climber, state, saved = _climb_from(pool, precedes, is_bound, order)
    for kick in range(len(draws)):
        change = _kick(climber, draws[kick])
        _note_visits(climber, saved[3], -change)
        change += _climb(climber)
        _note_visits(climber, saved[3], -change)
        if change > -_SMALLEST_GAIN:
            _copy(state, saved)
        else:
            _copy(saved, state)
    for place in range(len(order)):
        order[place] = state[0, place]
    return state[3], climber.visits


@kernel
def reversal_losses(
    pool: Families, precedes: Adjacency, is_bound: Adjacency, order: Int64, arrows: Int64
) -> Floats:
    """For each (source, target), how far the best order found with the target first falls short of the best
    order near this one. Infinite where prior knowledge allows none. `precedes` and `is_bound` are borrowed.
    """
    climber, state, saved = _climb_from(pool, precedes, is_bound, order)
    losses = np.empty(len(arrows))
    for index in range(len(arrows)):
        source, target = arrows[index, 0], arrows[index, 1]
        losses[index] = np.inf if climber.position[source] < climber.position[target] else 0
        were_bound = is_bound[source], is_bound[target]
        for way in range(3 if losses[index] and not precedes[source, target] else 0):
            if way == 0:
                change = _tuck(climber, target, source)
            elif way == 1:
                change = _move_before(climber, target, source)
            else:
                change = _move(
                    climber, source, min(climber.position[target], _window(climber, source)[1] - 1)
                )
            is_reversed = climber.position[target] < climber.position[source]
            precedes[target, source] = is_bound[source] = is_bound[target] = True
            if is_reversed:
                losses[index] = min(losses[index], -change - _climb(climber))
            precedes[target, source], (is_bound[source], is_bound[target]) = False, were_bound
            _copy(saved, state)
    return losses


@inner_kernel
def _climb_from(
    pool: Families, precedes: Adjacency, is_bound: Adjacency, order: Int64
) -> tuple[_Climber, Int64, Int64]:
    """A climber at the nearest peak, its state, and a copy of that."""
    d = len(order)
    state = np.empty((4, d), np.int64)
    saved = np.empty((4, d), np.int64)
    first_user = np.zeros(d + 2, np.int64)
    visits = np.empty(pool.scores.shape)
    for node in range(d):
        for member in pool.members[node, : pool.n_members[node]]:
            first_user[member + 2] += 1
        for index in range(pool.n_families[node]):
            visits[node, index] = np.inf
    for node in range(d):
        first_user[node + 2] += first_user[node + 1]
    climber = _Climber(
        pool.members,
        pool.n_members,
        pool.masks,
        pool.scores,
        precedes,
        is_bound,
        first_user,
        np.empty((first_user[-1], 2), np.int64),
        state[0],
        state[1],
        state[2],
        state[3],
        visits,
        np.zeros(d + 3, np.int64),
        np.zeros(d, np.int64),
        np.empty((d, 2)),
    )
    _start(climber, order)
    _climb(climber)
    _copy(state, saved)
    return climber, state, saved


@step
def _start(climber: _Climber, order: Int64) -> None:
    for place, node in enumerate(order):
        climber.order[place], climber.position[node] = node, place
    for node in range(len(order)):
        for index in range(climber.n_members[node]):
            cursor = climber.members[node, index] + 1
            climber.users[climber.first_user[cursor], 0] = node
            climber.users[climber.first_user[cursor], 1] = 1 << index
            climber.first_user[cursor] += 1
        climber.usable[node] = _members_before(climber, node, climber.position[node])
        climber.choice[node] = _best_family(climber, node, climber.usable[node], int64(0))
        _enqueue(climber, node)


@step
def _copy(source: Int64, destination: Int64) -> None:
    for row in range(len(source)):
        for index in range(source.shape[1]):
            destination[row, index] = source[row, index]


@step
def _note_visits(climber: _Climber, before: Int64, loss: float) -> None:
    for node, choice in enumerate(climber.choice):
        if choice != before[node]:
            climber.visits[node, choice] = min(climber.visits[node, choice], loss)


@step
def _members_before(climber: _Climber, node: int, place: int) -> int:
    mask = 0
    for index in range(climber.n_members[node]):
        mask |= int64(climber.position[climber.members[node, index]] < place) << index
    return mask


@step
def _best_family(climber: _Climber, node: int, usable: int, start: int) -> int:
    masks, index = climber.masks[node], uint64(start)
    while masks[index] & ~usable:
        index += uint64(1)
    return int64(index)


@step
def _last_place(climber: _Climber, node: int, mask: int) -> int:
    last = -1
    while mask:
        last = max(last, climber.position[climber.members[node, lowest_bit(mask)]])
        mask &= mask - 1
    return last


@step
def _window(climber: _Climber, node: int) -> tuple[int, int]:
    """The places that prior knowledge makes the node stay between."""
    low, high = -1, len(climber.order)
    if climber.is_bound[node]:
        for other in range(len(climber.order)):
            if climber.precedes[other, node]:
                low = max(low, climber.position[other])
            elif climber.precedes[node, other]:
                high = min(high, climber.position[other])
    return low, high


@step
def _enqueue(climber: _Climber, node: int) -> None:
    if not climber.queued[node]:
        queue = climber.queue
        climber.queued[node], queue[queue[-1]] = 1, node
        queue[-1] = 0 if queue[-1] == len(climber.order) else queue[-1] + 1


@step
def _climb(climber: _Climber) -> float:
    queue, gain = climber.queue, 0.0
    while queue[-2] != queue[-1]:
        node = queue[queue[-2]]
        queue[-2] = 0 if queue[-2] == len(climber.order) else queue[-2] + 1
        gain += _improve(climber, node)
        climber.queued[node] = 0
    return gain


@step
def _improve(climber: _Climber, node: int) -> float:
    """Move the node to its best position. Returns the gain."""
    here = climber.position[node]
    current = climber.scores[node, climber.choice[node]]
    n_benefits = 0
    for entry in range(climber.first_user[node], climber.first_user[node + 1]):
        user, bit = climber.users[entry, 0], climber.users[entry, 1]
        with_node = without_node = climber.choice[user]
        if not climber.usable[user] & bit:
            with_node = _best_family(climber, user, climber.usable[user] | bit, int64(0))
        elif climber.masks[user, with_node] & bit:
            without_node = _best_family(climber, user, climber.usable[user] & ~bit, with_node)
        if with_node != without_node:
            benefit = climber.scores[user, with_node] - climber.scores[user, without_node]
            climber.benefits[n_benefits, 0], climber.benefits[n_benefits, 1] = climber.position[user], benefit
            n_benefits += 1
            current += benefit * (climber.position[user] > here)

    # Coming earlier can only help the others, so each family is tried right after its last parent.
    low, high = _window(climber, node)
    best, best_after, after, family = current + _SMALLEST_GAIN, here, high, int64(0)
    while after > low:
        family = _best_family(climber, node, _members_before(climber, node, after), family)
        after = max(low, _last_place(climber, node, climber.masks[node, family]))
        total = climber.scores[node, family]
        for index in range(n_benefits):
            total += climber.benefits[index, 1] * (climber.benefits[index, 0] > after)
        if total > best:
            best, best_after = total, after
    return 0.0 if best_after == here else _move(climber, node, best_after + (best_after < here))


@step
def _move(climber: _Climber, node: int, place: int) -> float:
    """Returns the change in score, and queues the nodes around each family that changes."""
    here = climber.position[node]
    direction = 1 if place > here else -1
    for index in range(here, place, direction):
        climber.order[index] = climber.order[index + direction]
        climber.position[climber.order[index]] = index
    climber.order[place], climber.position[node] = node, place
    change = _choose(climber, node, _members_before(climber, node, place))
    for entry in range(climber.first_user[node], climber.first_user[node + 1]):
        user, bit = climber.users[entry, 0], climber.users[entry, 1]
        if (climber.position[user] > place) != bool(climber.usable[user] & bit):
            change += _choose(climber, user, climber.usable[user] ^ bit)
    return change


@step
def _choose(climber: _Climber, node: int, usable: int) -> float:
    old = climber.choice[node]
    new = _best_family(climber, node, usable, 0 if usable & ~climber.usable[node] else old)
    climber.usable[node], climber.choice[node] = usable, new
    if new != old:
        mask = climber.masks[node, old] | climber.masks[node, new]
        while mask:
            _enqueue(climber, int64(climber.members[node, lowest_bit(mask)]))
            mask &= mask - 1
        _enqueue(climber, node)
    return climber.scores[node, new] - climber.scores[node, old]


@step
def _kick(climber: _Climber, draws: Int64) -> float:
    """Walk from a random node, reversing the edges on the way. Returns the change in score."""
    node, change = draws[0] % len(climber.order), 0.0
    for draw in draws[2 : 3 + draws[1] % (len(draws) - 2)]:
        other = _random_neighbour(climber, node, draw >> 2)
        first, last = (node, other) if climber.position[node] < climber.position[other] else (other, node)
        if draw & 3:
            change += _tuck(climber, last, first)
        else:
            change += _move_before(climber, last, first)
        node = other if draw >> 20 & 1 else node
    return change


@step
def _random_neighbour(climber: _Climber, node: int, draw: int) -> int:
    """A parent or child, or the node itself if it has none."""
    n_found, mask = 0, climber.masks[node, climber.choice[node]]
    found = climber.benefits[:, 0]
    while mask:
        found[n_found] = climber.members[node, lowest_bit(mask)]
        n_found += 1
        mask &= mask - 1
    for entry in range(climber.first_user[node], climber.first_user[node + 1]):
        user, bit = climber.users[entry, 0], climber.users[entry, 1]
        if climber.masks[user, climber.choice[user]] & bit:
            found[n_found] = user
            n_found += 1
    return int64(found[draw % n_found]) if n_found else node


@step
def _move_before(climber: _Climber, node: int, other: int) -> float:
    return _move(climber, node, max(climber.position[other], _window(climber, node)[0] + 1))


@step
def _tuck(climber: _Climber, node: int, other: int) -> float:
    """Move the node before an earlier one, and its ancestors in between with it, so it keeps them."""
    start, stop = climber.position[other], climber.position[node]
    follows = climber.benefits[:, 1]
    for place in range(start, stop + 1):
        follows[place] = place == stop
    for place in range(stop, start, -1):
        if follows[place]:
            mover = climber.order[place]
            mask = climber.masks[mover, climber.choice[mover]]
            while mask:
                follows[climber.position[climber.members[mover, lowest_bit(mask)]]] = True
                mask &= mask - 1
    change = 0.0
    for place in range(start + 1, stop + 1):
        if follows[place] and climber.position[other] < place:
            change += _move_before(climber, climber.order[place], other)
    return change
