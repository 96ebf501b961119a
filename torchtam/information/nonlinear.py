"""Entropy and mutual information under the nonlinear regressions that `learn` scores.

A regression sees dependence in one direction only: x predicts x² + noise, but the reverse regression is flat.
Mutual information is symmetric, so each pair is fitted in both directions and the larger gain is used.
"""

import numpy as np

from torchtam.arrays import Flags, Floats
from torchtam.data.holes import fill_at_random
from torchtam.data.table import Table
from torchtam.information.families import score_families
from torchtam.information.measured import MeasuredSource
from torchtam.information.noise import noise_sizes, spread_gains
from torchtam.information.observed import ObservedSource
from torchtam.information.source import NONE, Family, Indices, batches, packed

_SMALL_FAMILY_SIZE = 4
"""Up to this size, every member of a family is tried as its target."""
_MIN_REVERSAL_GAIN = 3.0
"""Total nats from which a regression fits clearly better in reverse."""
_STRONG_INFORMATION = 0.01
"""Nats per row from which an effect on the mean may hide one on the variance."""
_MAX_RESIDUAL_FAMILIES = 1024
"""The families whose residuals are computed in one pass over the rows."""


class NonlinearEstimator:
    """Answers queries about the variables of `table`.

    A family is a row of indices: the target, the given variables, then padding. Candidates are
    [families, width], or [1, width] if all families share them. Results are in nats.
    """

    def __init__(self, table: Table, families: Indices, candidates: Indices | None) -> None:
        """Fit the interaction terms that `families` need, with each of `candidates` as a further parent."""
        source = MeasuredSource(fill_at_random(table), linear=False, unit_free=False, exact=True)
        has_pairs = families.shape[1] + (candidates is not None) > 2
        if candidates is not None and candidates.shape[1] * len(families) <= _MAX_RESIDUAL_FAMILIES:
            entries = np.broadcast_to(candidates, (len(families), candidates.shape[1]))
            families = np.column_stack([families.repeat(entries.shape[1], 0), entries.ravel()])
        if has_pairs:
            source = source.with_products(_list_rotations(families)[:_MAX_RESIDUAL_FAMILIES])[0]
        self._complete = source
        self._source = ObservedSource(table, source) if table.has_holes else source
        self._has_missing = np.append(table.holes().any(1).cpu().numpy(), False)
        variables = np.arange(source.n_variables, dtype=np.int32)[:, None]
        zeros = np.zeros(source.n_variables)
        self._negentropies = score_families(source.gram, source.prices[0], source.rows[0], variables, zeros)[
            :, 0
        ]

    def compute_entropy(self, families: Indices) -> Floats:
        """Return the [families] entropies of each target given the rest of its family.

        By the chain rule, a given variable may be regressed on the target instead. They are tried in order of
        what that gains for the pair alone, and reversed if it also gains given the others.
        """
        entropies, remaining = self._regress(families, families[:, :0])[0], families.copy()
        if not (is_given := families[:, 1:] != NONE).any():
            return entropies
        targets, rows = np.unique(families[:, 0], return_inverse=True)
        parents = np.unique(families[:, 1:][is_given])
        forward, best = self._regress_both_ways(targets[:, None], parents[None])
        pair_gains = (best - forward)[rows[:, None], np.searchsorted(parents, families[:, 1:])]
        is_small = is_given.sum(1, keepdims=True) < _SMALL_FAMILY_SIZE
        is_tried = is_given & (is_small | (pair_gains * self._source.n_rows > _MIN_REVERSAL_GAIN))
        pair_gains[~is_tried] = -np.inf
        while len(active := np.flatnonzero(pair_gains.max(1) > -np.inf)):
            slots = pair_gains[active].argmax(1)
            children = remaining[active, slots + 1]
            remaining[active, slots + 1], pair_gains[active, slots] = NONE, -np.inf
            forward, best = self._regress_both_ways(remaining[active], children[:, None])
            gains = (best - forward)[:, 0].clip(0)
            entropies[active] -= gains
            is_reversed = gains * self._source.n_rows > _MIN_REVERSAL_GAIN
            remaining[active, slots + 1] = np.where(is_reversed, NONE, children)
        return np.where(self._complete.gram.is_nominal[families[:, 0]], entropies.clip(0), entropies)

    def compute_information(self, families: Indices, candidates: Indices) -> Floats:
        """Return I(target; candidate | given) as [families, width], with I(x; x) = H(x)."""
        information = self._regress_both_ways(families, candidates)[1]
        is_target = (candidates == families[:, :1]) & self._complete.gram.is_nominal[families[:, :1]]
        if len(queries := np.nonzero(is_target)[0]):
            information[is_target] = self.compute_entropy(families[queries])
        return information

    def _regress_both_ways(self, families: Indices, candidates: Indices) -> tuple[Floats, Floats]:
        """Return each candidate's information as the target's parent, and the larger of both directions."""
        _, forward, limits = self._regress(families, candidates)
        backward, backward_limits = np.empty((2, *forward.shape))
        if len(candidates) == len(families) and candidates.shape[1] == 1:
            reverse = np.column_stack([candidates, families[:, 1:]])
            _, backward, backward_limits = self._regress(reverse, families[:, :1])
        else:
            conditions, groups = np.unique(families[:, 1:], axis=0, return_inverse=True)
            for group, given in enumerate(conditions):
                queries = np.flatnonzero(groups == group)
                reverse = np.column_stack([candidates[0], np.tile(given, (candidates.shape[1], 1))])
                if np.array_equal(reverse, families[queries]):
                    backward[queries], backward_limits[queries] = forward[queries].T, limits[queries].T
                else:
                    _, information, own_limits = self._regress(reverse, families[queries, :1].T)
                    backward[queries], backward_limits[queries] = information.T, own_limits.T
        return forward, np.minimum(np.maximum(forward, backward), np.minimum(limits, backward_limits)).clip(0)

    def _regress(self, families: Indices, candidates: Indices) -> tuple[Floats, Floats, Floats]:
        """Return each target's entropy, each candidate's information as a parent, and an upper bound.

        The bound is the entropy of a categorical target, and otherwise infinite.
        """
        candidates = np.broadcast_to(candidates, (len(families), candidates.shape[1]))
        is_new = (candidates[:, :, None] != families[:, None]).all(2)
        is_new &= (families[:, :1] != families[:, 1:]).all(1, keepdims=True)
        candidates = np.where(is_new, candidates, NONE).astype(np.int32)
        given = np.where(families[:, 1:] == families[:, :1], NONE, families[:, 1:])
        families = packed(np.column_stack([families[:, 0], given]))
        scans = [
            self._source.scan(families[batch, 0].copy(), families[batch, 1:].copy(), candidates[batch])
            for batch in batches(*candidates.shape)
        ]
        entropies = np.concatenate([scan.entropy for scan in scans])
        information = np.concatenate([scan.information[:, :-1] for scan in scans]) * is_new
        is_nominal = self._complete.gram.is_nominal[families[:, 0]]
        limits = np.where(is_nominal[:, None] & is_new, entropies[:, :-1] + information, np.inf)

        # With missing values, a scan's entropy already allows for the target's transformation.
        entropies = entropies[:, -1]
        queries = np.flatnonzero(~is_nominal & ~self._has_missing[families].any(1))
        entropies[queries] -= self._negentropies[families[queries, 0]]
        for start in range(0, len(queries), _MAX_RESIDUAL_FAMILIES):
            batch = queries[start : start + _MAX_RESIDUAL_FAMILIES]
            is_usable = is_new[batch] & ~self._has_missing[candidates[batch]]
            own, added = self._fit_variances(
                families[batch], candidates[batch], is_usable, information[batch]
            )
            entropies[batch] -= own
            information[batch] += added
        return entropies, information, limits

    def _fit_variances(
        self, families: Indices, candidates: Indices, is_usable: Flags, information: Floats
    ) -> tuple[Floats, Floats]:
        """Return what heteroscedastic noise gains for each family, and what each candidate adds to that."""
        terms, grams, gram = self._complete.terms, self._complete.grams, self._complete.gram
        listed = _to_tuples(families)
        gains = spread_gains(terms, grams, [family for family in dict.fromkeys(listed) if family[1]])
        own, added = np.array([gains.get(family, 0.0) for family in listed]), np.zeros(candidates.shape)
        if not is_usable.any():
            return own, added
        # Only candidates that correlate with the size of the residual are fitted.
        order, squares = np.argsort(gram.start), noise_sizes(terms, grams, listed) ** 2
        scores = np.empty((len(families), len(order)))
        scores[:, order] = np.maximum.reduceat(squares, gram.start[order], 1) / 2
        scores = np.take_along_axis(scores, candidates, 1) * is_usable
        is_screened = (scores > gram.fees[families[:, :1]]) | (
            is_usable & (information > _STRONG_INFORMATION)
        )
        queries, slots = np.nonzero(is_screened)
        # An effect on the mean shows in that size too, so among too many it counts against a candidate.
        best = np.argsort((information - scores)[is_screened])[:_MAX_RESIDUAL_FAMILIES]
        queries, slots = queries[best], slots[best]
        extended = _to_tuples(np.column_stack([families[queries], candidates[queries, slots]]))
        gains = spread_gains(terms, grams, extended)
        added[queries, slots] = [gains[family] for family in extended] - own[queries]
        return own, added


def _to_tuples(families: Indices) -> list[Family]:
    return [(target, tuple(sorted({*parents} - {NONE, target}))) for target, *parents in families.tolist()]


def _list_rotations(families: Indices) -> list[Family]:
    """Return `families`, and then the small ones with each other member as the target."""
    listed = _to_tuples(families)
    rotated = [
        (parent, tuple(sorted({target, *parents} - {parent})))
        for target, parents in listed
        if len(parents) < _SMALL_FAMILY_SIZE
        for parent in parents
    ]
    return list(dict.fromkeys(listed + rotated))
