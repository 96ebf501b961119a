import numpy as np
import pytest
from scans import ask, skeleton, source, with_holes
from scipy import stats
from scipy.spatial import KDTree
from scipy.special import digamma

from torchtam.information.neighbours import NEIGHBOURS, _estimate_chunk


def bent_chain(n_rows, seed):
    x, y, z, w = np.random.default_rng(seed).normal(size=(4, n_rows))
    y = x**2 + 0.5 * y
    z = np.cos(2 * y) + 0.3 * z
    return np.array([x, y, z, z**2 + 0.2 * w])


@pytest.mark.parametrize("n_given", [1, 2, 3])
def test_the_kernel_matches_a_tree_search(n_given):
    random = np.random.default_rng(n_given)
    ranks = random.integers(10_000, size=(n_given + 2, 300))
    ranks[0] += ranks[-1] + ranks[1]
    radii = KDTree(ranks.T).query(ranks.T, NEIGHBOURS + 1, p=np.inf)[0][:, -1]

    def term(space):
        return digamma(
            KDTree(space.T).query_ball_point(space.T, radii - 0.5, p=np.inf, return_length=True)
        ).mean()

    shared = term(ranks) - term(ranks[1:])
    expected = shared + digamma(300) - term(ranks[:1]), shared + term(ranks[1:-1]) - term(ranks[:-1])
    assert _estimate_chunk(ranks.astype(np.int16)) == pytest.approx(expected)


def test_estimates_approach_the_gaussian_closed_form():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 8000))
    scan = ask(source(5 * (a + b + noise), a, b, estimator="knn", unit_free=False), 0, [1])
    assert scan.information[2] == pytest.approx(0.5 * np.log(2), abs=0.04)
    assert scan.entropy[2] == pytest.approx(stats.norm(scale=5).entropy(), abs=0.05)


@pytest.mark.parametrize("law", [stats.norm(3, 2), stats.expon(scale=0.1), stats.uniform(0, 50)])
def test_the_entropy_of_one_column_matches_the_closed_form(law):
    scanned = source(*law.rvs((2, 5000), random_state=1), estimator="knn", unit_free=False)
    assert ask(scanned, 0, [], []).entropy[0] == pytest.approx(law.entropy(), abs=0.04)


@pytest.mark.parametrize("holes", [0, 0.15])
def test_a_bent_chain_is_found_by_neighbours_and_not_by_lines(holes):
    columns, chain = (
        with_holes(bent_chain(1500, 1), holes, np.random.default_rng(2)),
        {(0, 1), (1, 2), (2, 3)},
    )
    assert skeleton(*columns, estimator="knn") == chain
    assert skeleton(*columns, estimator="gaussian") != chain


@pytest.mark.parametrize("n_rows", [15, 100, 1000])
def test_independent_columns_have_no_edges_even_if_tied_and_sorted(n_rows):
    columns = np.random.default_rng(3).normal(size=(6, n_rows))
    columns[:3] = np.round(columns[:3] * 2)
    assert (
        skeleton(*columns[:, np.lexsort(columns[::-1])], estimator="knn", continuous=list(range(6))) == set()
    )


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 64 columns"):
        source(*np.random.default_rng(4).normal(size=(65, 30)), estimator="knn")
