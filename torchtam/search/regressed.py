"""Refinement where entropies say nothing of the order, as under regressions."""

from collections.abc import Sequence

from torchtam.graphs.dag import from_parents, topological_order
from torchtam.information.source import Family
from torchtam.search.boundaries import BoundarySearch
from torchtam.search.orders import OrderedGraph
from torchtam.search.plan import SMALL, Plan
from torchtam.search.refinement import Refinement
from torchtam.search.scanner import Outcome, Scanner
from torchtam.search.screening import Screen


def from_blankets(scanner: Scanner, plan: Plan) -> Outcome:
    """From the empty graph, with each node's growing Markov blanket in the pool."""
    nodes, knowledge = range(scanner.n_nodes), scanner.knowledge
    boundaries, screen = BoundarySearch(scanner, plan.kappa, plan.omega), Screen(scanner)
    boundaries.grow(nodes, ())
    screen.make_shortlists()
    boundaries.grow(nodes, nodes)
    empty = OrderedGraph(topological_order(knowledge.precedes), knowledge.required_parents)
    return Outcome(Refinement(scanner, plan).run_twice(empty, [screen.widen]).parents)


def resume(scanner: Scanner, plan: Plan, start: Outcome, leads: Sequence[Family]) -> Outcome:
    """From a graph that was found under other scores. `leads` are further families to look at."""
    knowledge, screen = scanner.knowledge, Screen(scanner)
    BoundarySearch(scanner, plan.kappa, plan.omega).grow(range(scanner.n_nodes), ())
    screen.make_shortlists()
    screen.widen(start.parents)
    scanner.scan_for_pool([*enumerate(start.parents), *(lead for lead in leads if knowledge.allows(*lead))])
    graph = OrderedGraph(topological_order(from_parents(start.parents) | knowledge.precedes), start.parents)
    effort = plan.effort * (2 if scanner.n_nodes < SMALL else 1)
    return Outcome(Refinement(scanner, plan).run(graph, effort, plan.most_edges(scanner.n_nodes)).parents)
