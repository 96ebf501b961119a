import numpy as np
import pytest
from scans import ask, ladder, skeleton, source, with_holes
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss

from torchtam.counting import design as designs
from torchtam.data.encoding import encode
from torchtam.information.choice import source_for
from torchtam.information.discrete import CountSource

N = 3000


def choose(logits, random):
    return (logits + random.gumbel(size=logits.shape)).argmax(1)


def indicators(*columns):
    return np.hstack([np.eye(column.max() + 1)[column] for column in columns])


def logistic_entropy(target, *features):
    features = np.column_stack(features)
    model = LogisticRegression(alpha=1e-4, tol=1e-9, max_iter=2000).fit(features, target)
    return log_loss(target, model.predict_proba(features))


def test_a_continuous_target_is_regressed_on_indicators():
    random = np.random.default_rng(0)
    few, many, (x, y) = random.integers(3, size=N), random.integers(9, size=N), random.normal(size=(2, N))
    y += x + few**2 + np.sin(many)

    def log_deviation(*features):
        features = np.column_stack(features)
        return np.log((y - LinearRegression().fit(features, y).predict(features)).std())

    scanned = source(few, many, x, y, categorical=2, unit_free=False)
    whole = log_deviation(indicators(few, many), x)
    assert ask(scanned, 3, [0, 2]).information[1] == pytest.approx(log_deviation(indicators(few), x) - whole)
    assert ask(scanned, 3, [1, 2]).information[0] == pytest.approx(log_deviation(indicators(many), x) - whole)


def test_a_categorical_target_has_the_logistic_likelihood():
    random = np.random.default_rng(1)
    a, (x, y) = random.integers(9, size=N), random.normal(size=(2, N))
    features = np.column_stack([indicators(a), x, y])
    target = choose(features @ random.normal(size=(features.shape[1], 4)), random)
    scan = ask(source(target, a, x, y, categorical=2), 0, [1, 2])
    assert scan.entropy[-1] == pytest.approx(logistic_entropy(target, indicators(a), x), abs=2e-4)
    assert scan.entropy[3] == pytest.approx(logistic_entropy(target, features), abs=2e-4)


def test_interacting_categories_add_their_table_to_the_logistic_likelihood():
    random = np.random.default_rng(1)
    (a, b), x = random.integers(3, size=(2, N)), random.normal(size=N)
    table, additive = indicators(3 * a + b), indicators(a, b)
    target = choose(np.column_stack([table, x]) @ random.normal(size=(10, 4)), random)
    surplus = logistic_entropy(target, additive) - logistic_entropy(target, table)
    scan = ask(source(target, a, b, x, categorical=3, estimator="gaussian"), 0, [1, 2, 3], [])
    assert scan.entropy[0] == pytest.approx(logistic_entropy(target, additive, x) - surplus, abs=2e-4)


@pytest.mark.parametrize("holes", [0, 0.1])
def test_categorical_parents_keep_their_counting_evidence(holes):
    random = np.random.default_rng(2)
    a, b = random.integers(2, size=(2, N))
    categories = with_holes([a ^ b ^ (random.random(N) < 0.1), a, b], holes, random)
    counted = source(*categories, categorical=3)
    assert isinstance(counted, CountSource)
    evidence = ask(source(*categories, random.normal(size=N), categorical=3), 0, [1]).evidence[2]
    assert evidence > 100
    assert evidence == pytest.approx(ask(counted, 0, [1]).evidence[2] - np.log(4 / 3))


@pytest.mark.parametrize("seed", range(6))
def test_an_irrelevant_parent_never_gains(seed):
    random = np.random.default_rng(seed)
    (*causes, idle), (x, noise) = random.integers(3, size=(4, N)), random.normal(size=(2, N))
    design = indicators(3 * causes[0] + causes[1], causes[2]) if seed % 2 else indicators(*causes)
    target = choose(design @ random.normal(size=(design.shape[1], 3)) + np.outer(x, [1, 0, -1]), random)
    scanned = source(target, *causes, idle, x, noise, categorical=5, exact=True)
    for given in ([], [1], [1, 2], [1, 2, 3], [5], [1, 5], [1, 2, 3, 5]):
        scan = ask(scanned, 0, given, [4, 6])
        assert scan.evidence[:2].max() < 0
        assert scan.score[:2].max() < scan.score[-1]


@pytest.mark.parametrize("holes", [0, 0.1])
def test_a_continuous_cause_screens_off_its_categorical_effects(holes):
    random = np.random.default_rng(3)
    x = random.normal(size=10_000)
    a, b = (choose(np.outer(x, slopes), random) for slopes in ([3, 0, -3], [0, 4]))
    columns = with_holes([x, a, b, b + random.normal(size=10_000)], holes, random)
    assert skeleton(*columns) == {(0, 1), (0, 2), (2, 3)}


def test_parity_is_seen_beside_a_continuous_parent():
    random = np.random.default_rng(4)
    (a, b), x = random.integers(2, size=(2, N)), random.normal(size=N)
    target = choose(np.outer(4 * (a ^ b) - 2 + x, [0, 1]), random)
    scanned = source(target, a, b, x, categorical=3).with_products([(0, (1, 2, 3))])[0]
    assert skeleton(target, a, b, x) == {(0, 1), (0, 2), (0, 3)}
    assert ask(scanned, 0, [1, 3]).evidence[2] > 100
    assert ask(scanned, 0, [1, 2]).evidence[3] > 100


def test_bands_of_a_column_hang_from_it_alone():
    x, noise = np.random.default_rng(5).normal(size=(2, N))
    assert skeleton(x, np.digitize(x, [-1, 0, 1]), x + noise) == {(0, 1), (0, 2)}


def test_a_column_of_many_levels_screens_off_its_effects():
    random = np.random.default_rng(6)
    site = random.integers(150, size=N)
    first, second = random.normal(size=150)[site] + random.normal(size=(2, N))
    assert skeleton(site, first, second, categorical=[0]) == {(0, 1), (0, 2)}


def test_rare_levels_share_an_indicator(monkeypatch):
    monkeypatch.setattr(designs, "MOST_INDICATORS", 3)
    level = np.repeat(np.arange(5), [50, 400, 60, 300, 70])
    y = level + np.random.default_rng(7).normal(size=len(level))
    pooled = np.where(level % 2, level, 0)
    shared, merged = (ask(source(codes, y, categorical=1), 1).information[0] for codes in (level, pooled))
    assert shared == pytest.approx(merged)


def test_the_logistic_likelihood_of_a_long_table_is_that_of_all_its_rows():
    random = np.random.default_rng(8)
    x, y = np.sort(random.normal(size=30_000)), random.normal(size=30_000)
    target = choose(np.outer(x, [2, 0, -1]) + np.outer(y, [0, 1, 0]) - [0, 0, 6], random)
    scan = ask(source(target, x, y, categorical=1, estimator="gaussian"), 0, [1])
    assert scan.entropy[2] == pytest.approx(logistic_entropy(target, x, y), abs=2e-5)


def test_answers_that_a_nominal_column_determines_keep_every_score_finite():
    random = np.random.default_rng(10)
    answers = np.digitize(ladder(random.normal(size=(6, 300)))[0], [-1, -0.3, 0.3, 1])
    table = np.vstack([3 * answers[2] + random.integers(3, size=300), random.integers(12, size=300), answers])
    scanned = source_for(encode(table.T, ordinal=range(2, 8)), estimator=None, unit_free=True, exact=True)
    assert np.linalg.eigvalsh(scanned.gram.matrix)[0] > -1e-6
    assert np.isfinite(ask(scanned.straight, 0, [4, 1])).all()


def test_independent_columns_have_no_edges():
    random = np.random.default_rng(9)
    columns = np.vstack([random.integers(3, size=(10, 500)), random.normal(size=(10, 500))])
    assert skeleton(*columns) == skeleton(*with_holes(columns, 0.2, random)) == set()
