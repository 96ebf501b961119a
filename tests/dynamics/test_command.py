import csv
import json

import numpy as np
import pandas as pd
import pytest

from torchtam.cli import main
from torchtam.dynamics import DMG
from torchtam.simulate import processes

CHAIN = [[1, 1, 0], [0, 1, 1], [0, 0, 1]]


def test_a_series_to_a_folder(tmp_path, capsys):
    names = ["=1+1", "<b>$x$</b>", "débit"]
    frame = pd.DataFrame(processes.autoregression(CHAIN, 1500).values.numpy(), columns=names)
    frame.insert(0, "day", pd.date_range("2020-01-01", periods=1500))
    frame[::-1].to_csv(tmp_path / "series.csv", sep=";", decimal=",", index=False)
    out = tmp_path / "out"
    for _ in range(2):  # a run may replace its own files
        assert main(["dynamics", str(tmp_path / "series.csv"), "--out", str(out)]) == 0
        assert capsys.readouterr().out.splitlines() == ["=1+1 -> <b>$x$</b>", "<b>$x$</b> -> débit"]
    rows = list(csv.reader((out / "edges.csv").read_text("utf-8").splitlines()))
    assert rows[1][:4] == ["'=1+1", "<b>$x$</b>", "directed", "solid"]
    assert "<b>$x$" not in (out / "report.html").read_text("utf-8")
    saved = json.loads((out / "graph.json").read_text("utf-8"))
    assert DMG(saved["nodes"], saved["directed"]).without_loops().directed == [(*names[:2],), (*names[1:],)]


def test_an_event_log(tmp_path, capsys):
    times, types, _ = processes.hawkes(CHAIN, 3000)
    log = {"alarm": np.array(list("abc"))[types], "start_timestamp": times, "site": times // 500}
    pd.DataFrame(log).to_csv(path := tmp_path / "log.csv", index=False)
    assert main(["dynamics", str(path), "--type", "alarm", "--recording", "site"]) == 0
    assert capsys.readouterr().out.splitlines() == ["a -> b", "b -> c"]
    assert main(["dynamics", str(path)]) == 1
    assert "--type" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--type", "a"], "--time"),
        (["--type", "a", "--lags", "2"], "--lags is for series"),
        (["--timescale", "2"], "--type"),
        (["--time", "c"], "no column 'c'"),
        (["--out", "."], "is the input"),
    ],
)
def test_refusals(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edges.csv").write_text("a,b\n1,2\n3,4\n")
    assert main(["dynamics", "edges.csv", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_the_plot_draws_every_edge_and_dashes_the_uncertain_ones():
    from matplotlib import pyplot

    graph = DMG("abc", [("a", "b"), ("b", "b")], [("b", "c")]).maximal()
    dashed = graph.dashed()
    figure = graph.plot(dashed)
    figure.canvas.draw()
    arrows = figure.axes[0].patches
    assert len(arrows) == len(graph.directed) + len(graph.bidirected)
    assert (
        sum(arrow.get_linestyle() != "solid" for arrow in arrows)
        == len(dashed.directed + dashed.bidirected)
        > 0
    )
    pyplot.close(figure)


def test_what_time_explains_is_printed_saved_and_shown(tmp_path, capsys):
    season = 3 * np.sin(2 * np.pi * np.arange(600) / 12)[:, None]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)) + season, columns=["<a>", "b"])
    frame.to_csv(tmp_path / "series.csv", index=False)
    assert main(["dynamics", str(tmp_path / "series.csv"), "--out", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr()
    assert not printed.out and "allowed for a cycle of 12 steps (in '<a>', 'b')" in printed.err
    saved = json.loads((tmp_path / "out/graph.json").read_text("utf-8"))
    assert saved["allowed_for"] == [{"pattern": "a cycle of 12 steps", "processes": ["<a>", "b"]}]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "a cycle of 12 steps" in page and "&lt;a&gt;, b" in page
