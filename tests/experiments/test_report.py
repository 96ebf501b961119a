from itertools import product

import pytest

from torchtam.report.sweep import write_sweep
from torchtam.report.sweep_figures import result_figure
from torchtam.report.sweep_table import Row, Sweep


def row(shd=0, replication=0, device="cpu", seed=0, method=None, **data):
    settings = {f"data.{key}": value for key, value in {"name": "synthetic", **data}.items()}
    settings |= {f"method.{key}": value for key, value in (method or {"name": "default"}).items()}
    return Row("job", settings | {"seed": seed}, replication, {"shd": shd, "seconds": 0.1}, device)


def test_a_panel_for_each_graph_and_model_and_a_line_for_each_method():
    grid = product(["tree", "er"], ["add", "mod"], [500, 1000], ["pc", "tam"], [0, 1])
    rows = [
        row(1000 / n + 2 * seed, seed=seed, method={"name": name}, graph=graph, model=model, n=n)
        for graph, model, n, name, seed in grid
    ]
    panels = result_figure(Sweep(rows).cells, "shd").axes
    assert [axes.get_title() for axes in panels] == [
        f"graph={graph}, model={model}" for graph in ("er", "tree") for model in ("add", "mod")
    ]
    for axes in panels:
        assert [line.get_xydata().tolist() for line in axes.lines] == [[[500, 3], [1000, 2]]] * 2
        band = axes.collections[0].get_paths()[0].vertices
        assert sorted(set(band[:, 1].round(9))) == [1, 2, 3, 4]  # one standard error is 1


def test_unlike_methods_are_never_averaged():
    rows = [
        row(method={"name": "tam", "kappa": 0.1}),
        row(method={"name": "tam"}),
        row(),
        row(device="cuda:1"),
    ]
    labels = {cell.method for cell in Sweep(rows).cells}
    assert labels == {"tam (kappa=0.1)", "tam", "default (device=cpu)", "default (device=cuda)"}


def test_a_data_set_counts_once():
    [cell] = Sweep([row(1), row(1), row(4, replication=1)]).cells
    assert (cell.size, cell.means["shd"].value) == (2, 2.5)


def test_users_text_stays_text(tmp_path):
    write_sweep(
        Sweep([row(path=path, method={"name": "_$\\x$"}) for path in ("=1+1", "<i>$\\no$")]), tmp_path
    )
    assert ",'=1+1," in (tmp_path / "results.csv").read_text()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<i>" not in page
    assert page.count("data:image/svg+xml") == 2


def test_a_sweep_in_which_every_job_failed_has_a_report(tmp_path):
    write_sweep(Sweep([row()._replace(results={}, error="out of luck")]), tmp_path)
    assert "out of luck" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_someone_elses_results_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"results\.csv"):
        write_sweep(Sweep([row()]), tmp_path)
    assert (tmp_path / "results.csv").read_text() == "a,b\n1,2\n"


def test_a_folder_without_results_is_refused(command, capsys):
    assert command("report .") == 1
    assert "holds no results" in capsys.readouterr().err
