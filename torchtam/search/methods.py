"""The methods that `learn` offers, from a table to a graph.

The paper's methods place the nodes in an entropy order. The default starts from such an order, pools every
family that a scan shows, and refines the order on that pool.

Missing cells have one policy, for every kind of table. A family is judged on the rows in which it is wholly
observed. But those rows differ between families, and a search would chase the difference. So a draft graph
serves to draw the missing cells, the search runs on the completed table, and the observed rows then have the
last word on each edge (a step of structural EM: Friedman 1997).

Each step leaves its graph in `watch.best`, since the next may be abandoned when time runs out.
"""

import math
from collections.abc import Callable

import numpy as np

from torchtam.arrays import Floats
from torchtam.clock import GRACE, check_time, until
from torchtam.data.holes import fill_at_random
from torchtam.data.table import Table
from torchtam.information.choice import is_counted, is_regression, source_for
from torchtam.information.source import Source
from torchtam.preprocessing.design_effects import (
    DesignEffects,
    compute_design_effects,
    compute_edge_penalties,
)
from torchtam.search.boundaries import BoundarySearch, shrink
from torchtam.search.canonical import CanonicalSource, renumbered
from torchtam.search.conditions import within_conditions
from torchtam.search.derived import attach_derived, exact_pairs
from torchtam.search.hubs import hub_families
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.lookahead import LookAhead
from torchtam.search.orders import (
    BackwardPlacement,
    OrderedGraph,
    Placement,
    min_entropy,
    tam,
    tam_of_near_ties,
)
from torchtam.search.orientation import orient
from torchtam.search.plan import Plan
from torchtam.search.pool import Pool
from torchtam.search.refinement import Refinement
from torchtam.search.scanner import Found, Outcome, Scanner, Watch
from torchtam.search.screening import Screen
from torchtam.search.verdict import have_equal_entropies, keep_unless_beaten

Fill = Callable[[Table, Source, list[Parents], int], Table]
"""Draws a table's missing cells, given its source, a graph and a seed."""


def search(table: Table, knowledge: Knowledge, plan: Plan, watch: Watch, fill: Fill) -> Found:
    effects = compute_design_effects(table)
    if not table.has_holes:
        return _search_as_it_is(table, knowledge, plan, watch, effects)

    estimator = None if plan.estimator == "knn" else plan.estimator
    drafting = Plan(estimator=estimator, effort=plan.effort, seed=plan.seed, is_draft=True)
    rough = table if is_counted(table, estimator) else fill_at_random(table, plan.seed)
    scanner, draft = _confirm(table, drafting, *_search_as_it_is(rough, knowledge, drafting, watch, effects))
    if not scanner.out_of_time():
        families = sorted(renumbered(enumerate(draft.parents), scanner.source.original))
        completed = fill(table, scanner.source.inner, [parents for _, parents in families], plan.seed)
        found = _confirm(table, plan, *_search_as_it_is(completed, knowledge, plan, watch, effects))
    return scanner.keep(draft) if watch.cut_short else found


def _search_as_it_is(
    table: Table, knowledge: Knowledge, plan: Plan, watch: Watch, effects: DesignEffects | None
) -> Found:
    is_default, columns = plan.method == "auto", [table.columns[position] for position in table.variables]
    source, watch.table = source_for(table, estimator=plan.estimator, unit_free=is_default), table
    edge_penalties = compute_edge_penalties(table, effects) if effects else None
    if effects and is_regression(source):
        for gram in source.grams.each:
            gram.fees[:] *= effects.of_targets
    first = source.straight if is_default and is_regression(source) else source
    ordered = CanonicalSource.ordered(first, [column.name for column in columns], edge_penalties)
    knowledge = knowledge.among(ordered.original)
    if not is_default:
        is_weighed = source.entropy_orients or knowledge.experiments  # else no arrow's margin is asked for
        return by_the_paper(Scanner(ordered, knowledge, watch, Pool(knowledge) if is_weighed else None), plan)

    capacity = np.log([len(column.levels) or math.inf for column in columns])[ordered.original]
    check_time()
    knowledge, copies = attach_derived(exact_pairs(ordered, source, capacity), capacity, knowledge)
    check_time()
    scanner = Scanner(ordered, knowledge, watch, Pool(knowledge))
    if is_regression(source):
        from torchtam.search.curves import by_regression

        scanner, outcome = by_regression(scanner, source, plan)
    else:
        outcome = by_entropy(scanner, plan, capacity)
    parents = shrink(scanner, outcome.parents, plan.kappa, outcome.spared)
    parents = orient(scanner, parents) if source.entropy_orients else parents
    found = scanner.keep(outcome._replace(parents=parents, copies=sorted(copies.items())))
    return found if plan.estimator == "knn" else within_conditions(table, plan.estimator, *found)


def by_the_paper(scanner: Scanner, plan: Plan) -> Found:
    boundaries, nodes = BoundarySearch(scanner, plan.kappa, plan.omega), range(scanner.n_nodes)
    if scanner.pool:
        boundaries.grow(nodes, ())  # so that every order finds a family for each node
    graph = entropy_order(boundaries, plan)
    found = scanner.keep(Outcome(graph.parents, layers=graph.layers if plan.method == "tam" else ()))
    if scanner.pool and plan.backward:  # its scans pass the pool by
        scanner.pool.add(nodes, graph.parents, scanner.families(nodes, graph.parents).score)
    return found


def by_entropy(scanner: Scanner, plan: Plan, capacity: Floats) -> Outcome:
    """An entropy order, then its refinement. `capacity` is each node's greatest entropy."""
    nodes, boundaries = range(scanner.n_nodes), BoundarySearch(scanner, plan.kappa, plan.omega)
    screen, refinement = Screen(scanner), Refinement(scanner, plan)
    boundaries.grow(nodes, ())
    screen.make_shortlists()
    first = entropy_order(boundaries, plan)
    scanner.keep(Outcome(first.parents))
    entropies, scores = scanner.families(nodes, first.parents)
    refinement.pool.add(nodes, first.parents, scores)
    if not have_equal_entropies(entropies, scanner.source.n_rows):
        boundaries.grow(nodes, nodes)  # the order means little, so the pool needs whole blankets

    hubs = list(hub_families(scanner, first, capacity))
    for hub in hubs:
        refinement.add_hub(*hub)
    refined = refinement.run_twice(first, [screen.widen, LookAhead(scanner, capacity, plan.effort).beyond])

    parents, contradicted = refined.parents, False
    if scanner.source.entropy_orients:
        parents, contradicted = keep_unless_beaten(scanner, first, refined, refinement.scores - scores)
    spared = {node for node, family, _ in hubs if parents[node] == family}
    return Outcome(parents, contradicted, spared=spared)


def entropy_order(boundaries: BoundarySearch, plan: Plan) -> OrderedGraph:
    placement = (BackwardPlacement if plan.backward else Placement)(boundaries)
    with until(boundaries.scanner.watch.deadline + GRACE / 2):
        if plan.method == "min-entropy":
            return min_entropy(placement)
        if plan.method == "tam" or plan.backward or plan.joint_masking:
            return tam(placement, joint_masking=plan.joint_masking)
        return tam_of_near_ties(placement)
    placement.place_the_rest()
    return placement.unpruned()


def _confirm(table: Table, plan: Plan, scanner: Scanner, outcome: Outcome) -> Found:
    """Drop the parents that the observed rows do not support."""
    observed = source_for(
        table, estimator=plan.estimator, unit_free=plan.method == "auto", completed=scanner.source.inner
    )
    scanner = scanner.on(observed)
    return scanner.keep(
        outcome._replace(parents=shrink(scanner, outcome.parents, plan.kappa, outcome.spared))
    )
