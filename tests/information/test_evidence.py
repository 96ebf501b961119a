"""The categorical score, against the manual's formula applied to one row at a time."""

import math
from collections import Counter

import numpy as np
import pytest
import torch

from torchtam.information.discrete import CountSource


def log_likelihood(target, n_levels, parents):
    strata = [tuple(row) for row in parents.T.tolist()]
    rows = list(zip(strata, target.tolist(), strict=True))

    def blended(concentration):
        def log_chance(n_alike, n_in_stratum):
            return math.log((n_alike + concentration / n_levels) / (n_in_stratum + concentration))

        cells, sizes, marginal = Counter(), Counter(), 0
        for stratum, level in rows:  # each row from those before it
            marginal += log_chance(cells[stratum, level], sizes[stratum])
            cells[stratum, level] += 1
            sizes[stratum] += 1
        left_out = sum(log_chance(cells[stratum, level] - 1, sizes[stratum] - 1) for stratum, level in rows)
        return 0.2 * marginal + 0.8 * left_out

    return max(-len(rows) * math.log(n_levels), *map(blended, (0.03, 0.2, 1, 4, 24)))


@pytest.mark.parametrize("seed", range(20))
def test_scores_and_evidence(seed):
    rng, d = np.random.default_rng(seed), 5
    n_levels = rng.integers(2, 7, d)
    shared = rng.integers(60, size=rng.choice([20, 200, 1000]))
    noise = rng.integers(60, size=(d, len(shared)))
    codes = np.where(rng.random(noise.shape) < rng.random((d, 1)), shared, noise) % n_levels[:, None]
    given = list(range(1, 1 + seed % 4))

    source = CountSource(torch.tensor(codes, dtype=torch.uint8), n_levels.tolist())
    scan = source.scan(np.array([0], np.int32), np.array([given], np.int32))

    def score(parents):
        alone, joined = (log_likelihood(codes[0], n_levels[0], codes[some]) for some in ([], parents))
        return joined - alone - len(parents) * (math.log(d) + 3.5)

    assert scan.score[0, [4, -1]] == pytest.approx([score([*given, 4]), score(given)], abs=1e-4)
    assert scan.evidence[0, 4] == pytest.approx(score([*given, 4]) - score(given), abs=1e-4)
