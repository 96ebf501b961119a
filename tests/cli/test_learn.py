import csv
import re
import subprocess
import sys

import numpy as np
import pytest
from made_up_structures import odd_structure

import torchtam
from torchtam.api import learning
from torchtam.cli import main

NAMES = ["dose, mg", "-log p", "größe (a=b)"]


@pytest.fixture
def chain():
    """Three columns, each a noisy copy of the one before."""
    return np.cumsum(np.random.default_rng(0).random((2000, 3)) < 0.15, axis=1) % 2


@pytest.fixture
def file(tmp_path, chain):
    path = tmp_path / "trial (a=1, b).csv"
    with path.open("w", newline="", encoding="utf-8") as opened:
        csv.writer(opened).writerows([NAMES, *chain])
    return path


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(["learn", *map(str, arguments)])
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        return status, out.splitlines(), err

    return run


def arrows(lines):
    """Without the label, which every line must have."""
    return [re.fullmatch(r"(.*?) +\((data|prior|assumed)(, .*)?\)", line)[1] for line in lines]


def pairs(lines):
    return [tuple(re.split(r" -\??> ", arrow)) for arrow in arrows(lines)]


def test_sorted_edges_go_to_stdout_and_the_summary_to_stderr(command, file):
    status, edges, summary = command(file)
    assert (status, arrows(edges)) == (0, ["-log p -?> größe (a=b)", "dose, mg -?> -log p"])
    assert summary == torchtam.learn(file).summary() + "\n"


def test_prior_knowledge_takes_names_of_any_spelling(command, file):
    reverse = ["-log p -> dose, mg", "größe (a=b) -> -log p"]
    assert arrows(command(file, "--tier", NAMES[2], "--tier", " -log p", "--tier", NAMES[0])[1]) == reverse
    assert reverse[1] in arrows(command(file, "--require", NAMES[2], " -log p")[1])
    assert ("dose, mg", "-log p") not in pairs(command(file, "--forbid", NAMES[0], " -log p")[1])


def test_the_columns_of_an_npy_file_are_numbers(command, chain, tmp_path):
    np.save(tmp_path / "chain.npy", chain)
    assert "2 -> 1" in arrows(command(tmp_path / "chain.npy", "--require", 2, 1, "--categorical", 0, 2)[1])


def test_experiments_and_weights_are_passed_on_by_name(command, file, monkeypatch):
    given = {}
    monkeypatch.setattr(learning, "learn", lambda _, **keywords: given.update(keywords) or odd_structure())
    assert command(file, "--intervened", "target", "--weights", " -w")[0] == 0
    assert given == {"intervened": "target", "weights": "-w"}


def test_out_records_the_edges_and_the_options(command, file, tmp_path):
    flags = "--method tam --masking joint --estimator wu-yang --kappa 0.005 --omega theory --max-parents 2"
    _, edges, _ = command(file, "--out", tmp_path / "result", *flags.split())
    saved = torchtam.load(tmp_path / "result" / "structure.json")
    assert sorted(saved.edges) == pairs(edges)
    assert saved.settings.items() >= {"masking": "joint", "kappa": 0.005, "omega": "theory"}.items()


def test_ordinal_and_ignored_columns(command, tmp_path):
    (tmp_path / "t.csv").write_text("size,n,step,cost\n" + "S,1,-1,inf\nM,2,0,1\nL,3,9,2\n" * 9)
    flags = "--ordinal n size --levels size S M L --levels step 9 -1 0 --ignore cost"
    assert command(tmp_path / "t.csv", *flags.split(), "--out", tmp_path / "out")[0] == 0
    saved = torchtam.load(tmp_path / "out")
    assert [c.levels for c in saved.columns if c.ordered] == [("S", "M", "L"), (1, 2, 3), (9, -1, 0)]
    assert saved.columns[3].kind == "ignored"
    assert saved.settings["ordinal"] == {"n": None, "size": ["S", "M", "L"], "step": ["9", "-1", "0"]}


def test_the_example_needs_no_file(command):
    status, edges, _ = command("--example")
    expected = sorted(torchtam.learn(torchtam.simulate.example_table()).edges)
    assert status == 0
    assert pairs(edges) == expected != []


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (None, "", "No such file"),
        ("a,b\n", "", "no rows"),
        ("a,b\n1,2\n", "", "one row"),
        ("a,b\n1,2\n2,1\n", "--colour red", "--colour"),
        ("a,b\n1,2\n2,1\n", "--method pc", "method must be"),
        ("a,b\n1,2\n2,1\n", "--kappa small", "kappa must be"),
        ("a,b\n1,2\n2,1\n", "--device cuda:99", "(?i)cuda"),
        ("a,b\n1,2\n2,1\n", "--require a c", "'c'"),
        ("a,b\nx,2\ny,1\nz,1\n", "--ordinal a", "--levels 'a' LEVEL"),
        ("a,b\n1,2\n2,1\n", "--levels a", "followed by its levels"),
        ("a,b\n1,2\n2,1\n", "--levels a 1 2 --levels a 2 1", "'a' once"),
        ("a,b\n1,2\n2,1\n", "--levels a 1 2 --ignore a", "both ordinal and ignore"),
        ("a,b\n1,2\n2,1\n", "--example", "either FILE"),
    ],
)
def test_bad_input_gets_one_line(command, tmp_path, content, flags, cause):
    if content is not None:
        (tmp_path / "t.csv").write_text(content)
    status, edges, message = command(tmp_path / "t.csv", *flags.split())
    assert status != 0
    assert edges == []
    assert len(message.splitlines()) == 1
    assert re.search(cause, message)


def test_help_does_not_wait_for_torch():
    command = [sys.executable, "-X", "importtime", "-m", "torchtam", "learn", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--example" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not imported & {"torch", "numpy", "hydra"}
