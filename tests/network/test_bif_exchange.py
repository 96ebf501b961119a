"""BIF files go both ways between torchtam, pyAgrum and pgmpy, with every probability in its place."""

import math
import re
from itertools import product

import numpy as np
import pyagrum
import pytest
from made_up_structures import ODD_NAMES
from pgmpy.readwrite import BIFReader, BIFWriter

from torchtam.network import BayesianNetwork, read_bif

PARENTS = [[], [0], [1, 0], [0, 2, 1]]
CASES = {
    "plain": (list("abcd"), [["no", "yes"], ["lo", "mid", "hi"], ["x", "y"], ["p", "q", "r"]]),
    "array": ([0, 1, 2, 3], [[0, 1], [0, 1, 2], [False, True], [-1, 1, 10**12]]),
    "numbers": (
        ["a-b", "c.d", "a_b", "1st"],
        [[0.5, 1.5], ["10-19", "20+", "1e5"], ["01", "1"], ["<5", ">5", "."]],
    ),
    "non-ASCII": (
        ["größe", "身長", "体重", "é"],
        [["männlich", "é"], ["低", "中", "高"], ["٣", "²"], ["", " ", "_"]],
    ),
    "keywords": (["table", "network type", "variable", "probability"], [["default", "property"]] * 4),
    "keywords inside": (
        ["default_probability", "a variable", "c", "d"],
        [["improbability", "variables"]] * 4,
    ),
    **{f"odd {k}": (ODD_NAMES[k : k + 4], [ODD_NAMES[k : k + 3]] * 4) for k in (0, 4, 8, 11)},
}


def made_up(case):
    names, levels = CASES[case]
    rng, sizes = np.random.default_rng(0), list(map(len, levels))
    tables = [rng.dirichlet([1] * sizes[node], [sizes[p] for p in of]) for node, of in enumerate(PARENTS)]
    return BayesianNetwork.from_tables(PARENTS, tables, names=names, levels=levels), tables


def rows_of(tables):
    return list(product(*(range(table.shape[-1]) for table in tables)))


def joint(tables):
    families = [[*parents, node] for node, parents in enumerate(PARENTS)]
    return [
        math.prod(
            table[tuple(row[j] for j in family)] for table, family in zip(tables, families, strict=True)
        )
        for row in rows_of(tables)
    ]


def through_pyagrum(source, names, rows, target):
    model = pyagrum.loadBN(str(source))
    pyagrum.saveBN(model, str(target))
    state = model.completeInstantiation()
    for row in rows:
        state.fromdict(dict(zip(names, row, strict=True)))
        yield model.jointProbability(state)


def through_pgmpy(source, names, rows, target):
    model = BIFReader(source).get_model()
    BIFWriter(model).write_bif(str(target))
    for row in rows:
        code = dict(zip(names, row, strict=True))
        yield math.prod(cpd.values[tuple(code[name] for name in cpd.variables)] for cpd in model.cpds)


def our_joint(network, names, rows):
    levels = {column.name: column.levels for column in network.columns}
    cells = {name: [levels[name][row[j]] for row in rows] for j, name in enumerate(names)}
    return network.log_prob(cells).exp().tolist()


@pytest.mark.parametrize("through", [through_pyagrum, through_pgmpy])
@pytest.mark.parametrize("case", CASES)
def test_there_and_back(tmp_path, case, through):
    network, tables = made_up(case)
    ours, theirs = tmp_path / "ours.bif", tmp_path / "theirs.bif"
    network.to_bif(ours)
    names, rows = re.findall(r"^variable (\S+)", ours.read_text(), re.MULTILINE), rows_of(tables)
    assert list(through(ours, names, rows, theirs)) == pytest.approx(joint(tables), rel=1e-5)
    assert our_joint(read_bif(theirs), names, rows) == pytest.approx(joint(tables), rel=1e-4)
    assert read_bif(ours).columns == network.columns
