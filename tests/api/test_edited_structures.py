"""Whatever is edited in a structure.json, `load` refuses it or the result works."""

import json
from copy import deepcopy
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import torchtam
from torchtam.api.folder import write_folder
from torchtam.api.saving import to_json

ODD_VALUES = ["many", None, -1, 1.5, True, ["x"], [[7]], {"float": "nan"}, {"dict": []}]


def places(value, path=()):
    """Of every field, and of the first item of every list."""
    keys = value if isinstance(value, dict) else range(len(value))[:1] if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


@pytest.fixture(scope="module")
def document():
    rng = np.random.default_rng(0)
    sun = rng.integers(2, size=300)
    table = {"sun": sun, "wet": np.where(rng.random(300) < 0.9, sun, 2), "site": np.ones(300)}
    return json.loads(to_json(torchtam.learn(table, method="tam", bootstrap=2)))


def test_an_edited_file_is_refused_or_works(tmp_path, document):
    broken = []
    for *way, key in places(document):
        for value in ODD_VALUES:
            reduce(getitem, way, edited := deepcopy(document))[key] = value
            (tmp_path / "edited.json").write_text(json.dumps(edited))
            try:
                structure = torchtam.load(tmp_path / "edited.json")
            except ValueError:
                continue
            try:
                structure.summary(), structure.to_dot(), write_folder(structure, tmp_path / "out")
            except Exception as error:
                broken.append((*way, key, value, error))
    assert not broken


def test_the_refusal_names_the_field(tmp_path, document):
    edited = deepcopy(document)
    edited["columns"][1]["missing"] = "many"
    (tmp_path / "edited.json").write_text(json.dumps(edited))
    with pytest.raises(ValueError, match="column 'wet' has missing 'many', not a count"):
        torchtam.load(tmp_path / "edited.json")
