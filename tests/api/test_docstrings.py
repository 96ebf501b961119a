"""Every public function and class has an example, and the example is true."""

import doctest

import pytest

import torchtam
from torchtam import dynamics, metrics, network, simulate

PUBLIC = {
    member: f"{module.__name__}.{name}"
    for module in (torchtam, dynamics, metrics, network, simulate)
    for name in module.__all__
    if callable(member := getattr(module, name))
} | {torchtam.BlanketSelector: "torchtam.BlanketSelector"}


@pytest.mark.parametrize("member", PUBLIC, ids=PUBLIC.values())
def test_the_example_runs(member, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # No globals, so that an example works when pasted. A class brings its methods' examples.
    own, *others = doctest.DocTestFinder(exclude_empty=False).find(member, globs={})
    assert own.examples, f"{PUBLIC[member]} has no example"
    assert not any(doctest.DocTestRunner().run(test).failed for test in (own, *others))
