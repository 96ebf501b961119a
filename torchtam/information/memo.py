"""Fits of families, remembered."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Floats
from torchtam.information.source import NONE, Indices, packed

_MOST_REMEMBERED = 1 << 21


class Memo:
    """Two numbers for each family, computed once."""

    def __init__(self, compute: Callable[[Indices], Floats], n_variables: int) -> None:
        self._compute, self._values = compute, np.empty((1024, 2))
        self._hashes = np.random.default_rng(0).integers(1 << 63, size=(2, n_variables + 1))
        self._hashes[:, NONE] = 0
        self._places: dict[int, int] = {}
        self._n_lasting = 0

    def __call__(self, families: Indices) -> Floats:
        places = self._find(families)
        return self._values[places]

    def inherit(self, other: "Memo", differs: Callable[[Indices], NDArray[np.bool_]]) -> None:
        """Ask `other` about the families whose parents make no difference."""
        own = self._compute

        def compute(families: Indices) -> Floats:
            values, is_own = np.empty((len(families), 2)), differs(families[:, 1:])
            values[is_own], values[~is_own] = own(families[is_own]), other(families[~is_own])
            return values

        self._compute = compute

    def add(self, families: Indices, amounts: Floats) -> None:
        places = self._find(families)
        self._values[places] += amounts
        self._n_lasting = len(self._places)

    def _find(self, families: Indices) -> NDArray[np.intp]:
        if len(self._places) > _MOST_REMEMBERED:
            self._places = {key: place for key, place in self._places.items() if place < self._n_lasting}
        keys = (self._hashes[0, families[:, 0]] + self._hashes[1, families[:, 1:]].sum(1)).tolist()
        known, first = self._places, len(self._places)
        if fresh := {key: index for index, key in enumerate(keys) if key not in known}:
            end = first + len(fresh)
            if end > len(self._values):
                self._values = np.resize(self._values, (2 * end, 2))
            self._values[first:end] = self._compute(packed(families[list(fresh.values())]))
            known.update(zip(fresh, range(first, end), strict=True))
        return np.fromiter(map(known.__getitem__, keys), np.intp, len(keys))
