import numpy as np
import pytest
import torch
from made_up_structures import structure_for

from torchtam.network import BayesianNetwork, read_bif

VARIABLES = """network "n" { property "see http://example"; }
// a comment
variable "a" { type discrete[2] { "on" "off" }; property "position = (1, 2)"; }
variable b { /* another */ type discrete [ 2 ] { lo, hi }; }
probability ( "a" ) { table 0.25 0.75 ; }
"""


def read(tmp_path, text):
    (tmp_path / "n.bif").write_text(text)
    return read_bif(tmp_path / "n.bif")


@pytest.mark.parametrize(
    "block",
    [
        "probability ( b | a ) { (off) 0.4, 0.6; (on) 0.1, 0.9; }",
        'probability ( "b" "a" ) { table 0.1 0.4 0.9 0.6; }',
        "probability ( b | a ) { property see http://x/{a}; (on) .1, .9; /**/ property 2; (off) 0.4 0.6; }",
        "probability(b|a){default 0.4, 0.6; (on) 1e-1, 9e-1;}",
    ],
)
def test_every_way_to_state_a_table(tmp_path, block):
    probabilities = read(tmp_path, VARIABLES + block).log_prob(torch.tensor([[0, 0], [1, 1]])).exp()
    assert probabilities.tolist() == pytest.approx([0.25 * 0.1, 0.75 * 0.6])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no discrete variable"),
        (VARIABLES, "'b' has no probabilities"),
        (VARIABLES + "probability ( b | c ) { }", "'c' is used but not declared"),
        (VARIABLES + "probability ( b | a ) { (on) 0.1, 0.9; }", "not a probability distribution"),
        (VARIABLES + "probability ( b ) { table 0.1, 0.2, 0.7; }", "wrong length"),
        (VARIABLES + "probability ( b | b ) { default 0.5, 0.5; }", "cycle"),
        (VARIABLES + "probability ( a ) { table 0.5, 0.5; }", "'a' has two tables"),
        (VARIABLES + "probability ( b ) { table 0.5, 0.5; table 0.1, 0.9; }", "'b' has two tables"),
        (VARIABLES + "probability ( b | a ) { (on) 1, 0; (on) 0, 1; (off) 1, 0; }", "'b' has two rows"),
        (VARIABLES + "probability ( b | a ) { (on, off) 1, 0; }", "one level for each parent"),
        (VARIABLES + "probability ( b | a, a ) { default 1, 0; }", "a parent twice"),
        (VARIABLES.replace("[ 2 ]", "[ 3 ]"), "'b' declares 3 levels, but lists 2"),
        (VARIABLES.replace("[2]", "[1]"), "'a' declares 1 levels, but lists 2"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_quotes_and_properties_may_hold_any_syntax(tmp_path, encoding):
    text = """network n { property "variable z { type discrete [ 1 ] { q }; }"; }
    variable a { property url = http://x.org/a; type discrete [ 2 ] { "[0,5]", "(5;9} // 9%25" }; }
    variable property { type discrete [ 2 ] { property loss, café crème }; property shape = {round}; }
    variable "c | d" { type discrete [ 2 ] { no yes }; }
    probability ( a ) { table 0.3, 0.7; }
    probability ( property ) { table 0.5, 0.5; }
    probability ( "c | d" | property a ) { (café crème, "[0,5]") 0.2, 0.8; default 0.5, 0.5; }
    """
    (tmp_path / "n.bif").write_text(text, encoding, newline="\r\n")
    network = read_bif(tmp_path / "n.bif")
    assert {column.name: column.levels for column in network.columns} == {
        "a": ("[0,5]", "(5;9} // 9%25"),
        "property": ("property loss", "café crème"),
        "c | d": ("no", "yes"),
    }
    posterior = network.query("c | d", {"a": "[0,5]", "property": "café crème"})
    assert posterior.probabilities["yes"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        ("TRUE, FALSE", "TRUE FALSE"),
        ("true, false", "True False"),
        ("01, 2.50", "01 2.50"),
        ("1.0, 2.0", "1 2"),
    ],
)
def test_a_files_cells_find_the_levels_that_they_spell(tmp_path, levels, cells):
    network = read(
        tmp_path, f"variable a {{ type discrete [2] {{ {levels} }}; }} probability (a) {{ table .3, .7; }}"
    )
    (tmp_path / "t.csv").write_text("\n".join(["a", *cells.split() * 2]))
    assert network.log_prob(tmp_path / "t.csv").exp().tolist() == pytest.approx([0.3, 0.7] * 2)


def test_ignored_and_constant_columns_stay_nodes_and_levels_keep_their_types(tmp_path):
    data = {"row": np.arange(100), "coin": np.arange(100) % 2, "site": np.full(100, 7)}
    structure_for(data, []).to_bif(tmp_path / "n.bif", data)
    network = read_bif(tmp_path / "n.bif")
    assert [column.levels for column in network.columns] == [(), (0, 1), (7,)]
    assert network.log_prob(network.sample(5)).exp().tolist() == pytest.approx([0.5] * 5)


def test_what_bif_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="0 is continuous"):
        BayesianNetwork.from_coefficients([[0.0]]).to_bif(tmp_path / "n.bif")
    rows = np.random.default_rng(0).integers(2, size=(50, 40))
    with pytest.raises(ValueError, match="full tables"):
        structure_for(rows, [(parent, 0) for parent in range(1, 40)]).to_bif(tmp_path / "n.bif", rows)
    assert not list(tmp_path.iterdir())
