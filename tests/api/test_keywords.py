"""`learn`, `TAM`, the command line and Hydra offer the same keywords."""

import argparse
import inspect
import re
from dataclasses import fields

import pytest

import torchtam
from torchtam.api.options import Options
from torchtam.cli import learn as command
from torchtam.experiments.config import Job
from torchtam.experiments.learners import Learn
from torchtam.experiments.tables import File

_, *KEYWORDS = inspect.signature(torchtam.learn).parameters.values()
NAMES = [keyword.name for keyword in KEYWORDS]

OF_THE_TABLE = {
    "categorical",
    "continuous",
    "ordinal",
    "ignore",
    "intervened",
    "weights",
    "missing",
    "clusters",
}
OF_THE_FILE = {field.name for field in fields(torchtam.File)} - {"path"}
OF_THE_JOB = {"device", "seed"}
NOT_IN_SWEEPS = {"progress", "bootstrap"}
"""They leave the graph as it is."""
IN_PYTHON_ONLY = {"group"}


def keys(schema):
    return {field.name for field in fields(schema)} - {"name"}


@pytest.mark.parametrize("taker", [torchtam.TAM, Options])
def test_signatures_agree_in_names_types_and_defaults(taker):
    assert list(inspect.signature(taker).parameters.values()) == KEYWORDS
    assert all(k.kind == k.KEYWORD_ONLY and k.empty not in (k.default, k.annotation) for k in KEYWORDS)


def test_the_docstring_explains_every_keyword():
    explained = re.findall(r"^    (\w[\w, ]*):", inspect.getdoc(torchtam.learn), re.MULTILINE)
    assert set(", ".join(explained).split(", ")) >= set(NAMES)


def test_the_flags_are_the_keywords():
    subparsers = argparse.ArgumentParser().add_subparsers()
    command.add_command(subparsers)
    actions = {action.dest: action for action in reversed(subparsers.choices["learn"]._actions)}
    flags = set(NAMES) - IN_PYTHON_ONLY
    assert actions.keys() - {"help", "file", "example", "out", "levels"} == flags | OF_THE_FILE
    for name in flags:
        assert f"--{name.replace('_', '-')}" in actions[name].option_strings
        assert actions[name].default == argparse.SUPPRESS


def test_hydra_has_every_keyword_that_shapes_the_graph():
    assert keys(Learn) == set(NAMES) - OF_THE_TABLE - OF_THE_JOB - NOT_IN_SWEEPS - IN_PYTHON_ONLY
    assert keys(Job) >= OF_THE_JOB
    assert keys(File) >= OF_THE_TABLE | OF_THE_FILE
