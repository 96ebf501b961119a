"""The shell of a self-contained HTML page.

A plain string is always text and is escaped. Only `Markup` is HTML: build it with
`Markup("<b>{}</b>").format(text)`, which escapes its arguments.
"""

import base64
import hashlib
import io
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import zip_longest
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OPENING = '<!DOCTYPE html>\n<html lang="en">\n<meta name="generator" content="torchtam">\n'
"""How every page starts, and so how a later run knows that it may replace one."""

_PAGE = Markup(
    OPENING
    + """<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<body>
<h1>{title}</h1>
{body}
{script}
</body>
</html>
"""
)


def page(title: str, parts: Iterable[str], *, style: str = "", script: str = "") -> str:
    """A whole page, which can load nothing from elsewhere and run no script but `script`."""
    return str(
        _PAGE.format(
            title=title,
            body=Markup("\n").join(parts),
            style=Markup(asset("page.css") + style),
            script=Markup(f"<script>{script}</script>" if script else ""),
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def asset(name: str) -> str:
    """A style sheet or script shipped in this package."""
    return files("torchtam.report").joinpath(name).read_text(encoding="utf-8")


def heading(text: str) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def paragraph(text: str) -> Markup:
    return Markup('<p class="quiet">{}</p>').format(text)


def note(text: str) -> Markup:
    """A paragraph that the reader should not miss."""
    return Markup('<p class="note">{}</p>').format(text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], marks: Iterable[Markup] = ()) -> Markup:
    """Columns of numbers are set to the right, floats with three decimals. None is an empty cell.

    `marks` holds attributes for each row.
    """
    rows = list(rows)
    classes = [
        "number" if all(isinstance(row[i], int | float | None) for row in rows) else "text"
        for i in range(len(header))
    ]

    def line(tag: str, cells: Sequence[object], mark: str = "") -> Markup:
        cell = Markup(f'<{tag} class="{{}}">{{}}</{tag}>')
        return Markup("<tr {}>{}</tr>\n").format(
            mark, Markup().join(map(cell.format, classes, map(_shown, cells)))
        )

    return Markup('<div class="rows"><table>\n<thead>{}</thead>\n<tbody>{}</tbody></table></div>').format(
        line("th", header), Markup().join(line("td", *row) for row in zip_longest(rows, marks, fillvalue=""))
    )


def picture(figure: "Figure", description: str) -> Markup:
    """A matplotlib figure, embedded as a vector image."""
    image = io.BytesIO()
    figure.savefig(image, format="svg", bbox_inches="tight", metadata={"Date": None})
    return Markup('<p><img alt="{}" src="data:image/svg+xml;base64,{}"></p>').format(
        description, base64.b64encode(image.getvalue()).decode()
    )


def _shown(cell: object) -> object:
    if isinstance(cell, float):
        return f"{cell:.1e}" if 0 < abs(cell) < 0.001 else f"{cell:.3f}"
    return "" if cell is None else cell
