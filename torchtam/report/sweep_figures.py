"""One result against the sample size: a panel for each other setting of the data, a line for each method."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from torchtam.report.sweep_table import Cell, spelled, varying

MOST_PANELS = 60

_MOST_COLUMNS = 5
_AXIS_LABELS = {"shd": "SHD", "cpdag_shd": "SHD of CPDAGs", "pag_shd": "SHD of PAGs", "f1": "F1"}

Panels = dict[tuple[tuple[str, Any], ...], list[Cell]]


@rc_context({"text.parse_math": False, "font.size": 9})  # a $ in a user's file name is only text
def result_figure(cells: Sequence[Cell], result: str) -> Figure | None:
    """Bands are one standard error wide on each side. None if there are too many panels to read."""
    styles = _styles(cells)
    cells = [cell for cell in cells if result in cell.means]
    x_name = _x_name(cells)
    panels = _panels(cells, x_name)
    if not 0 < len(panels) <= MOST_PANELS:
        return None
    n_columns = _n_columns(panels)
    n_rows = math.ceil(len(panels) / n_columns)
    width, height = (2.4, 1.7) if n_columns > 3 else (3.4, 2.4)
    figure = Figure(figsize=(width * n_columns + 0.5, height * n_rows + 0.6), layout="constrained")
    grid = figure.subplots(n_rows, n_columns, squeeze=False, sharey="row")
    for axes, (settings, members) in zip(grid.flat, panels.items(), strict=False):
        axes.set_title(textwrap.fill(spelled(dict(settings)), int(14 * width)), fontsize=9)
        if x_name:
            _draw_lines(axes, members, x_name, result, styles)
        else:
            _draw_points(axes, members, result, styles)
    for axes in grid.flat[len(panels) :]:
        axes.set_visible(False)
    for row in grid:
        _scale(row, result)
    for axes in grid.flat[len(panels) - n_columns : len(panels)]:
        axes.set_xlabel(x_name or "")
    drawn = {cell.method for cell in cells}
    keys = [Line2D([], [], label=method, **style) for method, style in styles.items() if method in drawn]
    per_line = int(12 * figure.get_figwidth()) // (8 + max(map(len, drawn)))
    figure.legend(handles=keys, loc="outside upper center", ncols=max(per_line, 1), frameon=False)
    return figure


def _x_name(cells: Sequence[Cell]) -> str | None:
    """The sample size if it varies, or else another numeric setting that does."""
    numeric = [
        name
        for name in varying([cell.data for cell in cells])
        if all(type(cell.data.get(name)) in (int, float) for cell in cells)
    ]
    return "n" if "n" in numeric else next(reversed(numeric), None)


def _panels(cells: Sequence[Cell], x_name: str | None) -> Panels:
    names = [name for name in varying([cell.data for cell in cells]) if name != x_name]
    panels: Panels = defaultdict(list)
    for cell in cells:
        panels[tuple((name, cell.data.get(name)) for name in names)].append(cell)
    return panels


def _n_columns(panels: Panels) -> int:
    """A column for each value of the last setting, so that a full grid lines up."""
    last_values = len({settings[-1:] for settings in panels})
    return min(last_values, _MOST_COLUMNS)


def _styles(cells: Sequence[Cell]) -> dict[str, dict[str, Any]]:
    """The same in every figure of a sweep. Markers differ too, for grey print and colour blindness."""
    looks = product(["-", "--", ":"], zip(map(colormaps["tab10"], range(10)), "osD^vP<X>*", strict=True))
    return {
        method: {"color": colour, "marker": marker, "linestyle": line, "markersize": 4, "linewidth": 1.4}
        for method, (line, (colour, marker)) in zip(sorted({cell.method for cell in cells}), cycle(looks))
    }


def _draw_lines(axes: Axes, cells: list[Cell], x_name: str, result: str, styles: dict[str, Any]) -> None:
    for method, style in styles.items():
        if points := sorted(
            (cell.data[x_name], *cell.means[result]) for cell in cells if cell.method == method
        ):
            x, mean, error = np.array(points).T
            axes.plot(x, mean, clip_on=False, **style)
            axes.fill_between(x, mean - error, mean + error, color=style["color"], alpha=0.2, linewidth=0)
            if len(points) == 1:  # a band needs two points
                axes.vlines(x, mean - error, mean + error, color=style["color"])
    ticks = sorted({cell.data[x_name] for cell in cells})
    if ticks[-1] >= 20 * ticks[0] > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(_plain))
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif len(ticks) <= 5:
        axes.set_xticks(ticks)


def _draw_points(axes: Axes, cells: list[Cell], result: str, styles: dict[str, Any]) -> None:
    for cell in cells:
        mean, error = cell.means[result]
        style = styles[cell.method] | {"markersize": 7}
        axes.errorbar(list(styles).index(cell.method), mean, error, capsize=4, clip_on=False, **style)
    axes.set(xticks=[], xlim=(-0.7, len(styles) - 0.3))


def _scale(row: Sequence[Axes], result: str) -> None:
    """The panels of a row share their y axis."""
    first = row[0]
    first.set_ylabel(_AXIS_LABELS.get(result, result))
    low, high = first.get_ylim()
    if result == "seconds":
        first.set_yscale("log")
        low, high = first.get_ylim()
        first.set_ylim(low / 1.6, high * 1.6)
        first.yaxis.set_major_locator(LogLocator(subs=[1] if high > 20 * low else [1, 2, 5]))
        first.yaxis.set_major_formatter(FuncFormatter(_plain))
        first.yaxis.set_minor_formatter(NullFormatter())
    else:
        first.set_ylim(0, max(high, 1))
    for axes in row:
        axes.grid(axis="y", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)


def _plain(value: float, _position: int | None) -> str:
    return f"{value:,.10g}"
