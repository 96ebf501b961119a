"""An order of the variables that the data alone decide, so that ties never follow the column order."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from torchtam.arrays import Floats
from torchtam.clock import check_time
from torchtam.information.source import NONE, Family, Indices, Scan, Source, batches, every_candidate

_WIDEST_IN_FLOAT64 = 2048


def renumbered(families: Iterable[Family], numbers: np.ndarray) -> list[Family]:
    return [(numbers.item(node), tuple(sorted(map(numbers.item, parents)))) for node, parents in families]


class CanonicalSource:
    """A source whose variable i is the given source's `original[i]`: at first, the same one.

    `edge_penalties` [variables, variables], in the source's numbering, lowers the score of each edge.
    """

    def __init__(
        self, source: Source, original: Indices | None = None, edge_penalties: Floats | None = None
    ) -> None:
        self.inner, self.edge_penalties = source, edge_penalties
        self.n_variables, self.n_rows = source.n_variables, source.n_rows
        self.entropy_orients = source.entropy_orients
        self.original = np.arange(self.n_variables, dtype=np.int32) if original is None else original
        self._lookup = np.append(self.original, np.int32(NONE))

    @cached_property
    def pairwise(self) -> Scan:
        """The scan of every variable given nothing."""
        d = self.n_variables
        nothing = np.empty((d, 0), np.int32)
        fields = np.empty(
            (len(Scan._fields), d, d + 1), np.float64 if d <= _WIDEST_IN_FLOAT64 else np.float32
        )
        for part in batches(d, d):
            fields[:, part] = self._scan_everyone(np.arange(d, dtype=np.int32)[part], nothing[part])
        return Scan(*fields)

    @classmethod
    def ordered(
        cls, source: Source, labels: Sequence[str | int], edge_penalties: Floats | None = None
    ) -> "CanonicalSource":
        """Variables by their total evidence with all others, and by label only where that is equal."""
        self = cls(source, None, edge_penalties)
        totals: list[int] = []
        for part in batches(self.n_variables, self.n_variables):
            check_time()
            evidence = np.rint(np.clip(self.pairwise.evidence[part], -1e9, 1e12) * 1024).astype(np.int64)
            np.fill_diagonal(evidence[:, part], 0)
            totals += evidence.sum(1).tolist()
        keys = [(-total, isinstance(label, str), label) for total, label in zip(totals, labels, strict=True)]
        self.original[:] = self._lookup[:-1] = sorted(range(len(keys)), key=keys.__getitem__)
        for field in self.pairwise:
            check_time()
            field[:] = field[self.original].take(self._lookup, axis=1)
        return self

    def scan(self, targets: Indices, given: Indices, candidates: Indices | None = None) -> Scan:
        if candidates is not None:
            return self._scan_inner(self._lookup[targets], self._lookup[given], self._lookup[candidates])
        if given.shape[1] == 0:
            return Scan(*(field[targets].astype(np.float64, copy=False) for field in self.pairwise))
        return self._scan_everyone(targets, given)

    def _scan_everyone(self, targets: Indices, given: Indices) -> Scan:
        scan = self._scan_inner(self._lookup[targets], self._lookup[given], None)
        return Scan(*(field.take(self._lookup, axis=1) for field in scan))

    def _scan_inner(self, targets: Indices, given: Indices, candidates: Indices | None) -> Scan:
        scan = self.inner.scan(targets, given, candidates)
        if self.edge_penalties is None:
            return scan
        candidates = every_candidate(len(targets), self.n_variables) if candidates is None else candidates
        of_given, of_candidates = (
            self.edge_penalties[targets[:, None], parents] * (parents != NONE)
            for parents in (given, candidates)
        )
        added = np.pad(of_candidates, ((0, 0), (0, 1)))
        return scan._replace(
            evidence=scan.evidence - added, score=scan.score - added - of_given.sum(1, keepdims=True)
        )
