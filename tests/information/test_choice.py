import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
import torch
from scans import ask, ladder, source, with_holes

from torchtam.information.source import NONE

KINDS = {"gaussian": {}, "knn": {"estimator": "knn"}, "mixed": {"categorical": 2}}


def columns_for(kind, holes):
    random = np.random.default_rng(0)
    columns, _ = ladder(random.normal(size=(6, 400)))
    if kind == "mixed":
        columns = np.vstack(
            [np.digitize(columns[2:4] + random.normal(size=(2, 400)), [-0.5, 0.5]), columns[:4]]
        )
    return with_holes(columns, holes, random)


@pytest.mark.parametrize(
    ("estimator", "categorical", "message"),
    [
        ("plugin", 0, "counts categories, but columns 0 and 1 more are continuous"),
        ("wu-yang", 1, "counts categories, but column 1 is continuous"),
        ("gaussian", 2, "needs continuous columns"),
        ("knn", 1, "needs continuous columns, but column 0 is categorical"),
        ("kernel", 0, "must be one of"),
    ],
)
def test_an_estimator_that_does_not_fit_is_refused(estimator, categorical, message):
    with pytest.raises(ValueError, match=message):
        source(*np.arange(40).reshape(2, 20) % 3, estimator=estimator, categorical=categorical)


def test_a_categorical_table_loads_no_continuous_code():
    script = (
        "import sys, numpy, torchtam; torchtam.learn(numpy.arange(60).reshape(30, 2) % 3);"
        "assert 'torchtam.information.measured' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kind", ["gaussian", "mixed"])
def test_a_screened_scan_has_the_best_family_of_an_exact_one(kind):
    screened, exact = (source(*columns_for(kind, 0), **KINDS[kind], exact=flag) for flag in (False, True))
    for target, given in permutations(range(6), 2):
        others = sorted({*range(7)} - {target, given})
        ours, best = (ask(one, target, [given]).score[others] for one in (screened, exact))
        assert (ours.argmax(), ours.max()) == (best.argmax(), pytest.approx(best.max()))


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize("kind", KINDS)
class TestEverySource:
    def test_a_score_depends_on_the_set_alone(self, kind, holes):
        scanned = source(*columns_for(kind, holes), **KINDS[kind], exact=True)
        compared = 0
        for target, first, second in np.ndindex(6, 6, 6):
            if (
                len({target, first, second}) == 3
                and (scan := ask(scanned, target, [first])).evidence[second] > 0
            ):
                assert scan.score[second] == pytest.approx(ask(scanned, target, [second, first], []).score[0])
                compared += 1
        assert compared > 10
        assert [ask(scanned, target).score[-1] for target in range(6)] == pytest.approx([0] * 6, abs=1e-6)

    def test_lists_and_padding_agree_with_a_full_scan(self, kind, holes):
        scanned = source(*columns_for(kind, holes), **KINDS[kind], exact=True)
        for target in (0, 4):
            full, listed = ask(scanned, target, [3]), ask(scanned, target, [3, NONE], [5, 1, NONE])
            assert np.isfinite([*np.ravel(full), *np.ravel(listed)]).all()
            np.testing.assert_allclose(
                np.array(listed)[:, [0, 1, 3]], np.array(full)[:, [5, 1, 6]], atol=1e-6
            )
            assert full.evidence[-1] == full.information[-1] == 0

    def test_units_change_no_answer(self, kind, holes):
        columns = columns_for(kind, holes)
        converted = np.vstack(
            [columns[:2], columns[2:] * [[1e-200], [3], [1e200], [0.01]] + [[0], [-7], [0], [5]]]
        )
        first, second = (source(*table, **KINDS[kind]) for table in (columns, converted))
        assert not first.entropy_orients
        for target in range(5):
            np.testing.assert_allclose(ask(first, target, [5]), ask(second, target, [5]), atol=1e-5)

    def test_the_callers_torch_settings_change_no_answer(self, kind, holes):
        columns = columns_for(kind, holes).astype(np.float32)
        expected = ask(source(*columns, **KINDS[kind]), 1, [3])
        with torch.autocast("cpu"), torch.inference_mode():
            np.testing.assert_array_equal(ask(source(*columns, **KINDS[kind]), 1, [3]), expected)
