import numpy as np

from torchtam.dynamics import DMG


def random_dmg(n, seed, loops=False):
    rng = np.random.default_rng([n, seed])
    directed = rng.random((n, n)) < rng.uniform(0, 2 / n)
    bidirected = np.triu(rng.random((n, n)) < rng.uniform(0, 1.2 / n))
    return DMG.from_matrices(range(n), directed | (loops & np.eye(n, dtype=bool)), bidirected)
