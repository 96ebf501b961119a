import runpy
from pathlib import Path

import pytest


def run(name):
    return runpy.run_path(Path(__file__).parents[2] / "examples" / name)["main"]()


def test_the_masked_network_beats_the_unmasked_one():
    scores = run("masked_network.py")
    assert scores["masked"] > scores["unmasked"] + 0.2


def test_the_effect_of_the_treatment_is_recovered():
    results = run("intervention.py")
    truth = 0.15 + 0.05 * 0.5 * 0.7  # 0.15 for everyone, and 0.05 more for severe non-smokers
    assert results["true effect"] == pytest.approx(truth, abs=0.01)
    assert results["estimated effect"] == pytest.approx(truth, abs=0.03)
    assert results["association"] < 0
