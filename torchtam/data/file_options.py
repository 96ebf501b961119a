"""What a file leaves open about its table, as the user states it."""

import codecs
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from typing import Any

_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}


@dataclass(frozen=True)
class File(os.PathLike[str]):
    """A table's path, with how to read it. It serves wherever a path does, and None is found from the file.

    Args:
        sep: The character between cells, or "tab". "space" means any run of spaces and tabs.
        header: The row of column names, counted from 1 as an editor does, or False if there is none.
        decimal: The decimal mark, "." or ",".
        sheet: A workbook's sheet, by its name or counted from 1.
        missing: Further words or numbers that stand for a missing cell, in any column. They match both the
            code and the label of a labelled value.
        encoding: The text encoding, by its Python codec name, such as "cp932" or "latin-1".

    Example:
        >>> import pathlib, torchtam
        >>> _ = pathlib.Path("plots.txt").write_text("1,250:sand\\n980:clay\\n-9:sand\\n1,100:clay\\n")
        >>> file = torchtam.File("plots.txt", sep=":", header=False, decimal=".", missing=[-9])
        >>> [(column.name, column.missing) for column in torchtam.learn(file).columns]
        [('0', 1), ('1', 0)]
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    sep: str | None = None
    header: int | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    missing: Sequence[str | float] | str | float | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if (sep := self.separator) is not None and not (
            len(sep) == 1 and sep.isascii() and sep not in '"\r\n'
        ):
            raise ValueError(f"sep must be one ASCII character, 'tab' or 'space', not {self.sep!r}")
        header = self.header
        if not (header is None or header is False or (isinstance(header, Integral) and header > 0)):
            raise ValueError(
                f"header must be a row, counted from 1, or False (--header none), not {header!r}"
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.sheet == 0:
            raise ValueError("sheet must be a name, or a number counted from 1, not 0")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, TypeError):
                raise ValueError(
                    f"encoding must name a text codec, such as 'utf-8' or 'cp932', not {self.encoding!r}"
                ) from None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "File":
        return path if isinstance(path, cls) else cls(path)

    @property
    def separator(self) -> str | None:
        return None if self.sep is None else _SEPARATOR_NAMES.get(self.sep, str(self.sep))

    @property
    def codec(self) -> str | None:
        """The canonical name of `encoding`."""
        return None if self.encoding is None else codecs.lookup(self.encoding).name

    @property
    def missing_spellings(self) -> list[str]:
        listed: Any = self.missing
        if isinstance(listed, str) or not hasattr(listed, "__iter__"):
            listed = [] if listed is None else [listed]
        return [str(spelling).strip() for spelling in listed]

    def check_only(self, *applicable: str) -> None:
        """Refuse an option that this kind of file has no use for."""
        for option in fields(self):
            if option.name not in ("path", "missing", *applicable) and getattr(self, option.name) is not None:
                raise ValueError(f"--{option.name} does not apply to this kind of file")
