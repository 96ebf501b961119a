"""A drawing as a matplotlib figure."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.offsetbox import DrawingArea
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from torchtam.report.drawing import FADED, FILLS, FONT_SIZE, INK, OUTLINE, TAG_FONT_SIZE, Arrow, Box, Drawing
from torchtam.report.lines import KEY_SIZE, Line, keys
from torchtam.report.summary import treated_as
from torchtam.report.trust import tag, tag_key

PIXELS_PER_INCH = 96
LONGEST_SIDE = 60
"""In inches. A larger drawing is scaled down, as it is to fit given axes."""
LEAST_WIDTH = 420
LEGEND_LINE = 20
LEGEND_FONT_SIZE = 12


def plot(drawing: Drawing, ax: Axes | None = None) -> Figure:
    remarks = filter(None, [*tag_key(drawing.edges), drawing.omitted])
    legend: dict[str, Any] = {**keys(drawing.edges), **dict.fromkeys(remarks, Line2D([], [], linestyle=""))}
    width, height = max(drawing.size.real, LEAST_WIDTH), drawing.size.imag + LEGEND_LINE * (len(legend) + 0.5)
    if ax is None:
        inches = min(1 / PIXELS_PER_INCH, LONGEST_SIDE / max(width, height))
        ax = pyplot.figure(figsize=(width * inches, height * inches)).add_axes((0, 0, 1, 1))
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    figure = ax.figure.figure
    points = ax.bbox.width / figure.dpi * 72 / width  # to one pixel of the drawing

    for arrow in drawing.arrows:
        _arrow(ax, arrow, points)
    for box in drawing.boxes:
        _box(ax, box, points)
    if legend:
        ax.legend(
            list(legend.values()),
            list(legend),
            handler_map={Line: _Sampler()},
            handlelength=KEY_SIZE.real / LEGEND_FONT_SIZE,
            loc="lower left",
            frameon=False,
            fontsize=LEGEND_FONT_SIZE * points,
            borderaxespad=0.2,
        )
    return figure


class _Sampler:
    """Draws a line in matplotlib's legend."""

    def legend_artist(self, _legend: Legend, line: Line, fontsize: float, area: DrawingArea) -> None:
        points = fontsize / LEGEND_FONT_SIZE
        place = Affine2D().scale(points).translate(0, (area.height - points * KEY_SIZE.imag) / 2)
        for patch in _patches(line, points):
            patch.set_transform(place + area.get_transform())
            area.add_artist(patch)


def _patches(line: Line, points: float) -> Iterator[Patch]:
    _, colour, is_claim = line.label
    path = Path(_xy(line.curve), [Path.MOVETO] + [Path.CURVE4] * (len(line.curve) - 1))
    dashes = "-" if is_claim else (0, (7 / line.width, 4 / line.width))
    yield PathPatch(path, fill=False, color=colour, linewidth=line.width * points, linestyle=dashes)
    for outline, fill in line.shapes:
        yield Polygon(_xy(outline), facecolor=fill, edgecolor=colour, linewidth=points)


def _arrow(ax: Axes, arrow: Arrow, points: float) -> None:
    _, colour, is_claim = arrow.label
    for patch in _patches(arrow, points):
        ax.add_artist(patch)
    if text := tag(arrow.edge):
        ax.text(
            arrow.tag_centre.real,
            arrow.tag_centre.imag,
            text,
            color=colour if is_claim else FADED,
            fontsize=0.9 * TAG_FONT_SIZE * points,  # matplotlib's font is wider than a browser's
            fontweight="bold" if is_claim else "normal",
            ha="center",
            va="center_baseline",
            bbox={"boxstyle": "square,pad=0.1", "color": "white", "linewidth": 0},
            usetex=False,
        )


def _box(ax: Axes, box: Box, points: float) -> None:
    ignored, centre = box.column.kind == "ignored", box.corner + box.size / 2
    ax.add_artist(
        FancyBboxPatch(
            (box.corner.real, box.corner.imag),
            box.size.real,
            box.size.imag,
            boxstyle="round,pad=0,rounding_size=6",
            facecolor=FILLS[treated_as(box.column)],
            edgecolor=OUTLINE,
            linewidth=points,
            linestyle=":" if ignored else "-",
        )
    )
    ax.text(
        centre.real,
        centre.imag,
        "\n".join(box.lines),
        color=FADED if ignored else INK,
        fontsize=FONT_SIZE * points,
        ha="center",
        va="center_baseline" if len(box.lines) == 1 else "center",
        parse_math=False,  # a name such as "$ per $" is text
        usetex=False,
    )


def _xy(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])
