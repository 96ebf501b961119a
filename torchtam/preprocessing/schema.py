"""What an encoder has decided about a table."""

from typing import NamedTuple

from torchtam.data.table import Column
from torchtam.preprocessing.one_hot import OneHot


class PreprocessingWarning(UserWarning):
    """Preprocessing dropped rows or changed values without being asked to.

    Example:
        >>> import warnings, torchtam
        >>> with warnings.catch_warnings(action="ignore", category=torchtam.PreprocessingWarning):
        ...     result = torchtam.learn({"smokes": ["Yes", "No", "yes", "Yes"] * 10, "sex": list("mf") * 20})
        >>> result.columns[0].levels
        ('No', 'Yes')
    """


class Schema(NamedTuple):
    """The type, levels and sentinel values of each input column, and the columns that encode one variable."""

    columns: tuple[Column, ...]
    one_hot_groups: tuple[OneHot, ...] = ()
