import numpy as np
import pytest
from scans import ask, ladder, skeleton, source
from scipy import stats

import torchtam

SHAPE = 8, 4000


@pytest.mark.parametrize("curve", [np.square, np.tanh, np.sin])
def test_a_curve_gives_the_information_of_its_additive_noise(curve):
    x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    y = curve(x) + noise
    expected = stats.differential_entropy(y) - stats.norm.entropy()
    assert ask(source(x, y, exact=True), 1).information[0] == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("scale", [np.exp, np.sinh, np.cbrt, lambda x: -np.log1p(np.exp(2 * x))])
def test_a_monotone_scale_leaves_the_information_as_it_is(scale):
    x, noise = np.random.default_rng(1).normal(size=(2, 5000))
    scan = ask(source(scale(x), scale(x + noise), exact=True), 1)
    assert scan.information[0] == pytest.approx(np.log(2) / 2, abs=0.02)


def test_linear_data_keep_the_linear_score():
    columns = ladder(np.random.default_rng(2).normal(size=SHAPE))[0]
    flexible, linear = (source(*columns, estimator=name, exact=True) for name in (None, "gaussian"))
    same = 0
    for target in range(2, 8):
        gains = [ask(one, target, [target - 1]).evidence[target - 2] for one in (flexible, linear)]
        same += gains[0] == pytest.approx(gains[1])
        assert gains[0] == pytest.approx(gains[1], abs=3)  # now and then a curve pays its fee by chance
    assert same >= 5


@pytest.mark.parametrize("noise", ["normal", "exponential", "laplace", "uniform", "lognormal"])
def test_skewed_noise_is_not_mistaken_for_curves(noise):
    columns, edges = ladder(getattr(np.random.default_rng(2), noise)(size=SHAPE))
    assert skeleton(*columns) == edges


@pytest.mark.parametrize("skewed", [slice(None), slice(3, 4)])
def test_skew_hides_no_structure(skewed):
    columns, edges = ladder(np.random.default_rng(3).normal(size=SHAPE))
    columns[skewed] = np.exp(1.5 * columns[skewed])
    assert skeleton(*columns) == edges


@pytest.mark.parametrize("share", [0.001, 0.05])
def test_codes_for_no_reading_hide_no_structure(share):
    random = np.random.default_rng(4)
    columns, edges = ladder(random.normal(size=SHAPE))
    assert skeleton(*np.where(random.random(SHAPE) < share, -999, columns)) == edges


def test_outliers_that_another_column_echoes_are_an_edge():
    random = np.random.default_rng(5)
    event, (a, b) = random.random(50_000) < 2e-4, random.normal(size=(2, 50_000))
    assert skeleton(a + 100 * event, b) == set()
    assert skeleton(a + 100 * event, b + 100 * event) == skeleton(a + 100 * event, event) == {(0, 1)}


@pytest.mark.parametrize("law", [stats.cauchy(), stats.lognorm(2), stats.nbinom(0.05, 0.01)])
def test_independent_wild_columns_have_no_edges(law):
    columns = law.rvs((20, 500), random_state=6).astype(float)
    assert skeleton(*columns, continuous=list(range(20))) == set()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "effect", [lambda x, e: x**2 + e, lambda x, e: np.tanh(2 * x) + e / 3, lambda x, e: x + np.exp(e / 2)]
)
def test_a_shape_chooses_an_open_edges_direction_but_does_not_fix_it(effect, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, 3000))
    (edge,) = torchtam.learn({"y": effect(x, noise), "x": x}).edge_table
    assert (edge.source, edge.direction) == ("x", "assumed")


def test_a_parent_that_changes_only_the_noises_size_is_found():
    x, w, noise = np.random.default_rng(7).normal(size=(3, 2000))
    assert skeleton(x, x + w, (0.3 + abs(x)) * noise) == {(0, 1), (0, 2)}


def test_the_gaussian_estimator_stays_linear():
    x, noise = np.random.default_rng(8).uniform(-1, 1, size=(2, 2000))
    assert skeleton(x, x**2 + noise / 4, estimator="gaussian") == set()
    assert skeleton(x, x**2 + noise / 4) == {(0, 1)}
