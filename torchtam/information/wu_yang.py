"""The entropy estimator of Wu and Yang (IEEE Transactions on Information Theory, 2016).

With n samples over K symbols, let L = floor(1.6 ln K) and M = 3.5 ln K. A symbol seen more than L times
contributes its plug-in term and a bias correction. Every other symbol, the unseen ones too, contributes an
unbiased estimate of the degree L polynomial that best approximates -p ln p on [0, M / n].

L differs from one table to the next, so `terms` keeps every count up to the largest L in a lane of its own.
"""

import json
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_ALPHABET = 100_000
"""The cap that the authors of TAM put on K."""
MAX_DEGREE = 18
SCALE = 1 << 24

LANES = 24
_X_LOG_X, _OCCUPIED, _COUNT = 0, 1, 2
_RARE = slice(3, 3 + MAX_DEGREE)


def terms(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """[counts, LANES]: what a symbol with each count adds to the sums that `entropy` reads."""
    table = np.zeros((len(counts), LANES), np.int64)
    table[:, _X_LOG_X] = np.rint(counts * np.log(np.maximum(counts, 1)) * SCALE)
    table[:, _OCCUPIED] = counts > 0
    table[:, _COUNT] = counts
    table[:, _RARE] = counts[:, None] == np.arange(1, MAX_DEGREE + 1)
    return table


def entropy(sums: NDArray[np.int64], alphabet: ArrayLike) -> NDArray[np.float64]:
    """Entropies in nats, from `terms` summed over symbols [..., LANES] and the alphabets' sizes [...].

    An alphabet of one symbol, or an empty sample, gives 0.
    """
    alphabet = np.asarray(alphabet, np.float64)
    size = np.clip(alphabet, 2, MAX_ALPHABET)
    n, occupied = np.maximum(sums[..., _COUNT], 1), sums[..., _OCCUPIED]

    distinct, which = np.unique(size, return_inverse=True)
    corrections = _corrections(distinct)[which.reshape(size.shape)]
    total = n * np.log(n) - sums[..., _X_LOG_X] / SCALE + occupied / 2
    total = total + np.einsum("...j,...j->...", sums[..., _RARE], corrections[..., 1:])
    total = total + np.maximum(size - occupied, 0) * corrections[..., 0]
    return np.where((alphabet > 1) & (occupied > 0), np.maximum(total / n, 0), 0.0)


def _corrections(sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """[sizes, counts 0..MAX_DEGREE]: n times what the polynomial adds to a symbol's plug-in contribution."""
    degree = (1.6 * np.log(sizes)).astype(np.intp)
    reach = 3.5 * np.log(sizes)[:, None]
    counts = powers = np.arange(MAX_DEGREE + 1)
    falling_factorials = np.ones((len(powers), len(counts)))
    falling_factorials[1:] = np.cumprod(np.maximum(counts - powers[:-1, None], 0), axis=0)

    scaled = _polynomials()[degree] * reach ** (1 - powers)
    polynomial = np.einsum("sp,pc->sc", scaled, falling_factorials) - counts * np.log(reach)
    plug_in = (counts > 0) / 2 - terms(counts)[:, _X_LOG_X] / SCALE
    return np.where(counts <= degree[:, None], polynomial - plug_in, 0.0)


@cache
def _polynomials() -> NDArray[np.float64]:
    """[degree, power], as written by scripts/wu_yang_coefficients.py."""
    table = np.zeros((MAX_DEGREE + 1, MAX_DEGREE + 1))
    shipped = files("torchtam.information") / "wu_yang_coefficients.json"
    for degree, coefficients in json.loads(shipped.read_bytes()).items():
        table[int(degree), : len(coefficients)] = coefficients
    return table
