"""The three estimators of discrete entropy against reference values."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from torchtam.information import wu_yang
from torchtam.information.discrete import CountSource

ROOT = Path(__file__).parents[2]
CASES = json.loads((ROOT / "tests/reference/entropy.json").read_text())
SHIPPED = json.loads((ROOT / "torchtam/information/wu_yang_coefficients.json").read_text())


def counts_of(case):
    return np.repeat(*np.array(case["fingerprint"]).T)


@pytest.mark.parametrize("estimator", ["plugin", "miller-madow", "wu-yang"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["alphabet"]))
def test_reference_entropies(case, estimator):
    counts = counts_of(case)
    codes = torch.from_numpy(np.repeat(np.arange(len(counts), dtype=np.int32), counts)[None])
    nothing = np.empty((1, 0), np.int32)
    scan = CountSource(codes, [case["alphabet"]], estimator).scan(np.int32([0]), nothing, nothing)
    assert scan.entropy.item() == pytest.approx(case[estimator.replace("-", "_")], abs=1e-7)


def test_wu_yang_takes_a_batch_of_different_alphabets():
    sums = np.stack([wu_yang.terms(counts_of(case)).sum(0) for case in CASES])
    found = wu_yang.entropy(np.stack([sums, sums]), [case["alphabet"] for case in CASES])
    np.testing.assert_allclose(found, [[case["wu_yang"] for case in CASES]] * 2, rtol=0, atol=1e-7)


def test_wu_yang_caps_the_alphabet():
    sums = wu_yang.terms(counts_of(CASES[-1])).sum(0)
    assert wu_yang.entropy(sums, 1e30) == wu_yang.entropy(sums, wu_yang.MAX_ALPHABET)


def test_wu_yang_is_zero_for_one_symbol_or_no_sample():
    assert wu_yang.entropy(wu_yang.terms(np.array([9, 0])), [1, 5]).tolist() == [0, 0]


@pytest.mark.parametrize("degree", range(1, wu_yang.MAX_DEGREE + 1))
def test_shipped_polynomials_are_best(degree):
    """By Chebyshev's theorem, the best error reaches its peak degree + 2 times, with alternating signs."""
    x = np.linspace(1e-9, 1, 20_001) ** 2
    error = np.polynomial.polynomial.polyval(x, SHIPPED[str(degree)]) + x * np.log(x)
    peaks = error[abs(error) > 0.98 * abs(error).max()]
    assert np.count_nonzero(np.diff(np.sign(peaks))) == degree + 1


def test_the_script_makes_the_shipped_polynomials():
    best_polynomial = runpy.run_path(str(ROOT / "scripts/wu_yang_coefficients.py"))["best_polynomial"]
    assert best_polynomial(2) == pytest.approx([0.05281918, 1.42697314, -1.53261150], abs=1e-8)
    assert best_polynomial(7) == pytest.approx(SHIPPED["7"], rel=1e-14)
