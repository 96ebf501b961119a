"""`TableEncoder`, which decides how to read a table and then reads any rows in that way."""

import warnings
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from torchtam.data.encoding import encode
from torchtam.data.kinds import Scales, Selection
from torchtam.data.limits import check_usable
from torchtam.data.table import Column, Table
from torchtam.preprocessing.duplicates import drop_duplicates
from torchtam.preprocessing.groupings import detect_groupings
from torchtam.preprocessing.levels import merge_case_variants
from torchtam.preprocessing.one_hot import find_groups
from torchtam.preprocessing.schema import PreprocessingWarning, Schema
from torchtam.preprocessing.sentinels import mask_sentinels
from torchtam.preprocessing.transform import apply_schema
from torchtam.preprocessing.type_selection import select_numeric_types

TYPE_OPTIONS = ("categorical", "continuous", "ordinal", "ignore")
DESIGN_OPTIONS = ("intervened", "weights", "clusters")
ENCODER_OPTIONS = (*TYPE_OPTIONS, *DESIGN_OPTIONS, "missing")
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


@dataclass(kw_only=True, eq=False)
class TableEncoder:
    """Encodes tables. The keywords are those of `learn`, and take precedence over every inference.

    `fit` sets `schema`. `notes` describes the rows and values that the last call dropped or changed, and
    `fit_transform` and `transform` also issue each note as a `PreprocessingWarning`.
    """

    categorical: Selection = None
    continuous: Selection = None
    ordinal: Scales = None
    ignore: Selection = None
    missing: Any = None
    intervened: Any = None
    weights: Any = None
    clusters: Any = None
    selects_types: bool = True
    """Whether the data choose between nominal and ordinal for integer codes. If not, they stay nominal."""
    schema: Schema = field(default=Schema(()), init=False)
    notes: list[str] = field(default_factory=list, init=False)
    _inherited: frozenset[str] = field(default=frozenset(), init=False)

    @classmethod
    def from_structure(cls, structure: Any, **options: Any) -> Self:
        """Return an encoder with the schema of a result of `learn`.

        An option that is None takes the result's setting, if the data have the columns that it names.
        """
        settings = {key: structure.settings.get(key) for key in (*DESIGN_OPTIONS, "missing")}
        # True stands for a vector, which a result does not store.
        inherited = {
            key: value for key, value in settings.items() if options.get(key) is None and value is not True
        }
        encoder = cls(**options | inherited)
        encoder.schema, encoder._inherited = Schema(tuple(structure.columns)), frozenset(inherited)
        return encoder

    def fit(self, data: Any) -> Self:
        """Infer the schema of `data`."""
        self._fit_table(self.read_table(data))
        return self

    def fit_transform(self, data: Any) -> Table:
        """Infer the schema of `data`, and return the encoded table on the device of the data."""
        return self.fit_transform_table(self.read_table(data))

    def read_table(self, data: Any, extra_columns: Any = None) -> Table:
        """Return `data`, then `extra_columns`, as tensors, with types from each column's own values.

        This is the first half of `fit_transform`. A caller may move the table to a GPU for the second.
        """
        table = encode(data, beside=extra_columns, **{key: getattr(self, key) for key in ENCODER_OPTIONS})
        if isinstance(data, str | PathLike):
            check_usable(table.columns, data)
        return table

    def fit_transform_table(self, table: Table) -> Table:
        """Finish `fit_transform` on the result of `read_table`."""
        table = self._fit_table(table)
        self._warn()
        return table

    def transform(self, data: Any, *, keep_unused_levels: bool = False) -> Table:
        """Return `data` encoded with `schema`. A level that the schema lacks is added to it.

        With `keep_unused_levels`, constant columns and categories that no row has are encoded too.
        """
        columns = [
            replace(column, kind="categorical")
            if keep_unused_levels and column.reason == "constant"
            else column
            for column in self.schema.columns
        ]
        design = {key: getattr(self, key) for key in DESIGN_OPTIONS}
        table = apply_schema(
            data, columns, design, self._inherited, missing=self.missing, declared=keep_unused_levels
        )
        self.notes = []
        table = self._clean_table(table)
        if self.clusters is None:  # the types are fixed, so only the groupings are taken
            table = replace(table, study=detect_groupings(table).study)
        self.schema = Schema(table.columns, tuple(find_groups(table)))
        self._warn()
        return table

    def _fit_table(self, table: Table) -> Table:
        table, self.notes = merge_case_variants(table)
        table = self._clean_table(table)
        if self.clusters is None:
            table = detect_groupings(table)
        if self.selects_types:
            table = select_numeric_types(table)
        self.schema = Schema(table.columns, tuple(find_groups(table)))
        return table

    def _clean_table(self, table: Table) -> Table:
        """Mask sentinel values and drop duplicate rows, with a note for each."""
        cleaned = mask_sentinels(table)
        cleaned = cleaned if self.clusters is False else drop_duplicates(cleaned)
        if masked := [column for column in cleaned.columns if column.missing_codes]:
            self.notes.append(_describe_sentinels(masked))
        if duplicate_count := table.n_rows - cleaned.n_rows:
            self.notes.append(f"{duplicate_count:,} rows repeat others exactly, and were counted once.")
        return cleaned

    def _warn(self) -> None:
        for note in self.notes:
            warnings.warn(note, PreprocessingWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def encode_table(data: Any, structure: Any = None, **options: Any) -> Table:
    """Return `data` encoded with the schema of `structure` if that is a result of `learn`, or else its own.

    `options` are the keywords of `TableEncoder`. A result's schema is not used if they declare column types.
    """
    if not hasattr(structure, "settings"):
        return TableEncoder(**options).fit_transform(data)
    encoder = TableEncoder.from_structure(structure, **options)
    declares_types = any(options.get(key) is not None for key in TYPE_OPTIONS)
    return encoder.fit_transform(data) if declares_types else encoder.transform(data)


def _describe_sentinels(columns: list[Column]) -> str:
    first, other_count = columns[0], len(columns) - 1
    codes = ", ".join(f"{code:.15g}" for code in first.missing_codes)
    others = f", as were sentinel values in {other_count:,} more columns" * (other_count > 0)
    return f"In {first.name!r}, {codes} was read as missing{others}; continuous= keeps a column's values."
