"""From a changed graph to the nearest optimum: impute, climb, and repeat (structural EM: Friedman 1997).

The climb moves one node at a time to its best place in an order, and mends the families that it passes
(Andrews and others 2023, BOSS; Wienöbst and others 2025, FLOP). Unlike search/climbing.py it has no pool of
families, since every imputation would outdate one.
"""

from typing import NamedTuple

import numpy as np

from torchtam.arrays import Flags, Floats
from torchtam.compiled import inner_kernel, int64, kernel, step
from torchtam.graphs.dag import Adjacency
from torchtam.hidden.model import (
    Model,
    ParentLists,
    ScoreCache,
    entropy,
    family_hash,
    forget,
    has_parent,
    impute,
    list_families,
    n_parents,
    random_share,
    random_word,
    score,
    slot_of,
)
from torchtam.information.source import NONE, Indices

_MOST_ROUNDS = 10
_PROGRESS_NATS = 0.5
_HOPE_NATS = 5.0
"""A graph is given up if another round like the last would leave it this far short."""
_HOPELESS_NATS = 30.0
"""A node slides no further once it has lost this much."""
SURCHARGE_NATS = 2.0
"""What a bidirected edge costs more than an arrow."""
_TIE = 1e-6


class Rules(NamedTuple):
    """Prior knowledge, as [node, other], with the hidden nodes."""

    may_take: Adjacency
    must_keep: Adjacency
    follows: Adjacency
    is_bound: Flags
    """Whether a node follows any."""
    most_parents: Indices


class _Climb(NamedTuple):
    memory: ScoreCache
    rules: Rules
    graph: ParentLists
    movers: Flags
    """The nodes to work on. Each whose family changes joins them."""
    order: Indices
    place: Indices
    """Each node's in `order`."""
    candidates: Indices
    journal: Indices
    """[changes + 1, 2]: their number, then each node and the parent that it took or dropped."""


@kernel
def settle(
    model: Model, memory: ScoreCache, rules: Rules, graph: ParentLists, movers: Flags, needed: float
) -> float:
    """Improve the graph around the movers, and return its score: -inf if it breaks a rule."""
    d = len(graph)
    lists, journal = np.empty((3, d), np.int32), np.zeros((8 * graph.shape[1] + 256, 2), np.int32)
    climb, total = _Climb(memory, rules, graph, movers, lists[0], lists[1], lists[2], journal), -np.inf
    for index in range(_MOST_ROUNDS):
        if not _shuffle(climb):
            return -np.inf
        _drop_idle(model, climb)
        for node in range(model.n_shown, d):
            if memory.keys[node] and _is_near_movers(climb, node):
                impute(model, memory, graph, node)
                memory.keys[node], movers[node] = random_word(memory), True
        before = total if index else _total(model, climb)
        _improve(model, climb)
        _drop_idle(model, climb)
        total = _total(model, climb)
        if total < before + _PROGRESS_NATS or 2 * total - before + _HOPE_NATS < needed:
            break
    return total


@inner_kernel
def _total(model: Model, climb: _Climb) -> float:
    total = entropy(model, climb.memory, climb.graph)
    for node in range(len(climb.graph)):
        total += _score(model, climb, node)
        # Between two children, a hidden root is a single bidirected edge.
        is_root = node >= model.n_shown and climb.memory.keys[node] != 0 and climb.graph[node, 0] == NONE
        if is_root and list_families(climb.graph, node, climb.candidates) == 3:
            total += model.edge_cost - SURCHARGE_NATS
    return total


@kernel
def edge_gains(model: Model, memory: ScoreCache, graph: ParentLists) -> Floats:
    """What each parent adds to the others of its family, in the graph's own shape."""
    gains = np.zeros(graph.shape)
    for node in range(len(graph)):
        family = graph[node, : n_parents(graph, node)].copy()
        whole = family_score(model, memory, node, family)
        for index in range(len(family)):
            family[0], family[index] = family[index], family[0]
            gains[node, index] = whole - family_score(model, memory, node, family[1:])
    return gains


@step
def _shuffle(climb: _Climb) -> bool:
    """Put the nodes in a random order that the graph and the rules allow, if there is one."""
    graph, rules, place, path = climb.graph, climb.rules, climb.place, climb.candidates
    d, n_placed, unseen, begun = len(graph), 0, -1, -2
    for node in range(d):
        other = int(random_share(climb.memory) * (node + 1))
        climb.order[node] = climb.order[other]
        climb.order[other], place[node] = node, unseen
    for root in climb.order:
        path[0], depth = root, int64(place[root] == unseen)
        while depth:
            node, earlier = path[depth - 1], NONE
            place[node] = begun
            for index in range(n_parents(graph, int64(node))):
                earlier = graph[node, index] if place[graph[node, index]] < 0 else earlier
            for other in range(d * rules.is_bound[node]):
                earlier = other if rules.follows[node, other] and place[other] < 0 else earlier
            if earlier == NONE:
                place[node], n_placed, depth = n_placed, n_placed + 1, depth - 1
            elif place[earlier] == begun:
                return False
            else:
                path[depth], depth = earlier, depth + 1
    for node in range(d):
        climb.order[place[node]] = node
    return True


@inner_kernel
def _improve(model: Model, climb: _Climb) -> None:
    """Let each mover choose its parents among the movers' neighbours, and then its place."""
    graph, movers, n_near, n_chosen = climb.graph, climb.movers, 0, 0
    is_near, lists = movers.copy(), np.empty((2, len(graph)), np.int32)
    near, chosen = lists[0], lists[1]
    for node in range(len(graph)):
        for parent in graph[node, : n_parents(graph, node)]:
            is_near[node] |= movers[parent]
            is_near[parent] |= movers[node]
    for node in range(len(graph)):
        near[n_near], n_near = node, n_near + is_near[node]
        chosen[n_chosen], n_chosen = node, n_chosen + movers[node]
    for node in chosen[:n_chosen]:
        climb.journal[0, 0] = 0
        _mend(model, climb, int64(node), near[:n_near])
    for n_left in range(n_chosen, 0, -1):
        index = int(random_share(climb.memory) * n_left)
        node, chosen[index] = int64(chosen[index]), chosen[n_left - 1]
        direction = 1 if random_share(climb.memory) < 0.5 else -1
        if not _slide(model, climb, node, direction):
            _slide(model, climb, node, -direction)


@step
def _slide(model: Model, climb: _Climb, node: int, direction: int) -> bool:
    """Move a node to its best place on one side, and say whether that gained. Ties are broken by chance."""
    order, place, journal = climb.order, climb.place, climb.journal
    gain = best = 0.0
    journal[0, 0], best_place, n_kept = 0, int64(place[node]), 0
    while (
        0 <= place[node] + direction < len(order)
        and 2 * journal[0, 0] < len(journal)
        and gain > -_HOPELESS_NATS
    ):
        other = int64(order[place[node] + direction])
        earlier, later = (node, other) if direction > 0 else (other, node)
        if climb.rules.follows[later, earlier]:
            break
        _swap(climb, earlier, later)
        if has_parent(climb.graph, later, earlier):
            gain += _reverse(model, climb, earlier, later)
        if gain > best + _TIE or (gain > best - _TIE and random_share(climb.memory) < 0.3):
            best, best_place, n_kept = max(gain, best), int64(place[node]), journal[0, 0]
    for change in range(journal[0, 0], n_kept, -1):
        _flip(climb.graph, int64(journal[change, 0]), int64(journal[change, 1]))
    for change in range(n_kept):
        climb.movers[journal[change + 1, 0]] = True
    while place[node] != best_place:
        _swap(climb, node, int64(order[place[node] - direction]))
    return best > _TIE


@step
def _reverse(model: Model, climb: _Climb, parent: int, child: int) -> float:
    """Mend the two families of an edge whose ends have changed places. Returns the gain."""
    graph, before = climb.graph, _score(model, climb, parent) + _score(model, climb, child)
    old = climb.candidates[: n_parents(graph, child)]
    for index in range(len(old)):
        old[index] = child if graph[child, index] == parent else graph[child, index]
    _change(climb, child, parent)
    after = _mend(model, climb, child, graph[parent, : n_parents(graph, parent)])
    for other in old:
        if _may_take(climb, parent, int64(other)):
            _change(climb, parent, int64(other))
    return after + _mend(model, climb, parent, old[:0]) - before


@step
def _mend(model: Model, climb: _Climb, node: int, candidates: Indices) -> float:
    """Drop parents, and then take candidates, for as long as that pays. Returns the family's score."""
    graph, best = climb.graph, _score(model, climb, node)
    for _ in range(graph.shape[1]):
        for index in range(n_parents(graph, node) - 1, -1, -1):
            parent, last = int64(graph[node, index]), n_parents(graph, node) - 1
            graph[node, index], graph[node, last] = graph[node, last], parent
            if not climb.rules.must_keep[node, parent]:
                value = family_score(model, climb.memory, node, graph[node, :last])
                if value > best + _TIE:
                    best = value
                    _change(climb, node, parent)
        choice, size = int64(NONE), n_parents(graph, node)
        for other in candidates:
            if _may_take(climb, node, int64(other)):
                graph[node, size] = other
                value = family_score(model, climb.memory, node, graph[node, : size + 1])
                graph[node, size] = NONE
                best, choice = (value, int64(other)) if value > best + _TIE else (best, choice)
        if choice == NONE:
            break
        _change(climb, node, choice)
    return best


@step
def _is_near_movers(climb: _Climb, node: int) -> bool:
    is_near = False
    for target in climb.candidates[: list_families(climb.graph, node, climb.candidates)]:
        is_near |= climb.movers[target]
    return is_near


@inner_kernel
def _drop_idle(model: Model, climb: _Climb) -> None:
    """A hidden node with one child is no common cause. It hands that child its parents, and goes."""
    graph, keys, targets = climb.graph, climb.memory.keys, climb.candidates
    for place in range(len(graph) - 1, -1, -1):
        node = int64(climb.order[place])
        size = list_families(graph, node, targets) if node >= model.n_shown and keys[node] else 3
        if size > 2:
            continue
        if size == 2:
            _flip(graph, int64(targets[1]), node)
        while graph[node, 0] != NONE:
            parent = int64(graph[node, 0])
            _flip(graph, node, parent)
            if size == 2 and _may_take(climb, int64(targets[1]), parent):
                _flip(graph, int64(targets[1]), parent)
        forget(model, node)
        keys[node] = 0


@step
def family_score(model: Model, memory: ScoreCache, target: int, parents: Indices) -> float:
    hashed = family_hash(memory, target, parents)
    slot = slot_of(hashed)
    if memory.hashes[slot] != hashed:
        memory.hashes[slot], memory.values[slot] = hashed, score(model, target, parents)
    return float(memory.values[slot])


@step
def _score(model: Model, climb: _Climb, node: int) -> float:
    return family_score(model, climb.memory, node, climb.graph[node, : n_parents(climb.graph, node)])


@step
def _may_take(climb: _Climb, node: int, parent: int) -> bool:
    return bool(
        climb.place[parent] < climb.place[node]
        and climb.rules.may_take[node, parent]
        and not has_parent(climb.graph, node, parent)
        and n_parents(climb.graph, node) < climb.rules.most_parents[node]
    )


@step
def _swap(climb: _Climb, a: int, b: int) -> None:
    place = climb.place
    place[a], place[b] = place[b], place[a]
    climb.order[place[a]], climb.order[place[b]] = a, b


@step
def _change(climb: _Climb, node: int, parent: int) -> None:
    journal = climb.journal
    journal[0, 0] += 1
    journal[journal[0, 0], 0], journal[journal[0, 0], 1] = node, parent
    _flip(climb.graph, node, parent)


@step
def _flip(graph: ParentLists, node: int, parent: int) -> None:
    size = n_parents(graph, node)
    for index in range(size):
        if graph[node, index] == parent:
            graph[node, index], graph[node, size - 1] = graph[node, size - 1], NONE
            return
    graph[node, size] = parent
