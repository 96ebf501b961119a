"""The few variables of a wide table among which a target's Markov blanket lies.

Forward selection (as in IAMB: Tsamardinos, Aliferis and Statnikov 2003) finds what tells most about the
target, and then about each of those. That ring holds the spouses, and what tells children from parents.
Parents that are faint alone may be clear together, so the best few candidates are also followed on trial.
"""

import numpy as np

from torchtam.arrays import Floats
from torchtam.information.leads import Leads
from torchtam.information.source import Family, Indices

_TRIALS = 8
_SUMMED_TRIALS = 2
"""A sum of parents is found one by one, and a scan of it costs more."""
_MOST_STEPS = 8
_MOST_NEIGHBOURS = 256
_MOST_FOLLOWED = 200
"""Only a search's first scan sees more columns."""


def neighbourhood(leads: Leads, target: int) -> set[int]:
    """The target is among them."""
    everyone = np.arange(leads.n_variables, dtype=np.int32)
    near = {parent for _, given in _families(leads, [(target, ())], everyone) for parent in given}
    # Selection runs out of rows at a hub, whose neighbours are those that no single variable explains away.
    least = leads.evidence([(target, ()), *((target, (other,)) for other in sorted(near))], everyone).min(0)
    near.update(other for other in _best(least, _MOST_NEIGHBOURS) if least[other] > 0)
    least[list(near)] = -np.inf
    suspects = _best(least, _TRIALS)
    families = _families(leads, [(other, (target,)) for other in [*sorted(near), *suspects]], everyone)
    # A child may show its parent only once its other parents are given.
    others = [(node, given[1:]) for node, given in families if node in suspects]
    evidence = leads.evidence(others, everyone[[target]])[:, 0]
    near.update(node for (node, _), of_target in zip(others, evidence, strict=True) if of_target > 0)
    return {target} | near | {parent for node, given in families if node in near for parent in given}


def _families(leads: Leads, roots: list[Family], everyone: Indices) -> list[Family]:
    """The extensions of these families that pay. A root's best candidate is followed by whichever tells most,
    and each of its best few by whichever gains most from it, as a further parent does and a child does not.
    """
    first = leads.evidence(roots, everyone)
    among = everyone[np.sort(_best(first.max(0, initial=-np.inf), _MOST_FOLLOWED)).astype(int)]
    paths: list[tuple[Family, float, Floats | float]] = []
    for (node, given), evidence in zip(roots, first[:, among], strict=True):
        for rank, index in enumerate(
            _best(evidence, _TRIALS if leads.has_few_levels[node] else _SUMMED_TRIALS)
        ):
            family, debt = (node, (*given, among.item(index))), max(-evidence[index], 0)
            paths += [(family, debt, evidence.clip(0))] + [(family, debt, 0.0)] * (rank == 0 and not debt)
    found = {(family[0], frozenset(family[1])): family for family, debt, _ in paths if not debt}
    for _ in range(_MOST_STEPS):
        scanned, paths = zip(paths, leads.evidence([path[0] for path in paths], among), strict=True), []
        for ((node, given), debt, alone), evidence in scanned:
            gains = evidence - alone
            family = node, (*given, among.item(gains.argmax()))
            if gains.max() > debt and (key := (node, frozenset(family[1]))) not in found:
                found[key] = family
                paths.append((family, 0.0, alone))
    return list(found.values())


def _best(evidence: Floats, count: int) -> list[int]:
    order = np.argsort(-evidence, kind="stable")[:count]
    return order[evidence[order] > -np.inf].tolist()
