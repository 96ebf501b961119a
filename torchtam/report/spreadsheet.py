"""CSV files that a spreadsheet opens without running anything in them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from torchtam.data.edges import FORMULA_START

_FORMULA_START = re.compile(FORMULA_START.format(guard=""))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that would start a formula gets a leading apostrophe. None is an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in chain([header], rows))
    return text.getvalue()


def _inert(cell: object) -> object:
    return cell if cell is None or isinstance(cell, int | float) else _FORMULA_START.sub("'", str(cell))
