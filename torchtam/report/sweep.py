"""A sweep's results.csv and report.html."""

from collections.abc import Iterator
from pathlib import Path

from torchtam.report import page
from torchtam.report.folder import write_files
from torchtam.report.spreadsheet import csv_text
from torchtam.report.sweep_figures import MOST_PANELS, result_figure
from torchtam.report.sweep_table import Sweep, spelled, varying

_OPENINGS = {"results.csv": "job,data.name,", "report.html": page.OPENING}


def write_sweep(sweep: Sweep, folder: Path) -> None:
    parts = [page.paragraph(sweep.summary()), *_failures(sweep), *_results(sweep), *_environments(sweep)]
    contents = {"results.csv": _csv(sweep), "report.html": page.page(f"Sweep {folder.resolve().name}", parts)}
    write_files(folder, contents, input_path=None, openings=_OPENINGS)


def _csv(sweep: Sweep) -> str:
    header = ["job", *sweep.setting_names, "replication", "device", *sweep.result_names, "error"]
    cells = (row._asdict() | row.settings | row.results for row in sweep.rows)
    return csv_text(header, ([row.get(name) for name in header] for row in cells))


def _failures(sweep: Sweep) -> Iterator[str]:
    if not sweep.failed:
        return
    names = varying([row.settings for row in sweep.rows])
    yield page.heading("Failed jobs")
    yield page.note("Run the sweep again to retry these. Each traceback is in the job's file under jobs/.")
    yield page.table(
        ["job", "settings", "replication", "error"],
        (
            [row.job, spelled({name: row.settings.get(name) for name in names}), row.replication, row.error]
            for row in sweep.failed
        ),
    )


def _results(sweep: Sweep) -> Iterator[str]:
    cells = sweep.cells
    if not cells:
        return
    swept = varying([cell.data for cell in cells])
    fixed = {key: value for key, value in cells[0].data.items() if key not in swept}
    yield page.paragraph(f"Data: {spelled(fixed)}" if fixed else "")
    # A method's first result is its main one.
    main = dict.fromkeys(next(iter(row.results)) for row in sweep.finished)
    for result in [*main, "seconds"]:
        yield page.heading("Time" if result == "seconds" else f"Results: {result}")
        if figure := result_figure(cells, result):
            yield page.paragraph("The mean over replications and seeds, with one standard error each way.")
            yield page.picture(figure, f"Mean {result} of each method")
        else:
            yield page.note(
                f"The figure would have more than {MOST_PANELS} panels; plot results.csv instead."
            )

    yield page.heading("Means")
    yield page.table(
        [*swept, "method", "replications", *sweep.result_names],
        (
            [
                *(str(cell.data.get(name, "")) for name in swept),
                cell.method,
                cell.size,
                *(cell.means[name].value if name in cell.means else None for name in sweep.result_names),
            ]
            for cell in cells
        ),
    )


def _environments(sweep: Sweep) -> Iterator[str]:
    yield page.heading("Software and hardware")
    yield page.table(
        ["versions", "platform", "threads", "GPU"],
        (
            [spelled(each["versions"]), each["platform"], each["threads"], each["gpu"]]
            for each in sweep.environments
        ),
    )
