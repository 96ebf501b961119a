"""`markov_blanket` as a scikit-learn selector."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse

from torchtam.api.blanket import blanket_in
from torchtam.api.options import Options
from torchtam.data.kinds import Scales, Selection
from torchtam.data.study_input import is_name
from torchtam.preprocessing import TableEncoder

try:
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError("BlanketSelector needs scikit-learn 1.6 or later: pip install scikit-learn") from error

_TARGET = "<y>"
_MAX_MEAN_REPEATS = 5
"""Beyond this, equal values are more likely levels than repeated rows."""


class BlanketSelector(SelectorMixin, BaseEstimator):
    """Keeps the columns of `X` that are in the Markov blanket of `y`, which may hold classes or numbers.

    The keywords are those of `markov_blanket`. After `fit`, `support_` flags the columns that are kept.

    Example:
        >>> import pandas as pd
        >>> import torchtam
        >>> X = pd.DataFrame(torchtam.simulate.example_table())
        >>> y = X.pop("roadworks")
        >>> sorted(torchtam.BlanketSelector().fit(X, y).get_feature_names_out())
        ['traffic', 'weather']
    """

    def __init__(
        self,
        *,
        estimator: str | None = None,
        max_parents: int | None = None,
        categorical: Selection = None,
        continuous: Selection = None,
        ordinal: Scales = None,
        ignore: Selection = None,
        missing: Any = None,
        intervened: Any = None,
        weights: Any = None,
        clusters: Any = None,
        effort: float = 1.0,
        device: str | torch.device = "auto",
        seed: int = 0,
    ) -> None:
        self.estimator, self.max_parents, self.effort = estimator, max_parents, effort
        self.categorical, self.continuous, self.ordinal = categorical, continuous, ordinal
        self.ignore, self.intervened, self.weights = ignore, intervened, weights
        self.missing, self.clusters = missing, clusters
        self.device, self.seed = device, seed

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the blanket of `y` [rows] in `X` [rows, columns], with an optional weight for each row."""
        y = y.detach().cpu() if isinstance(y, torch.Tensor) else y
        if hasattr(X, "columns") or isinstance(X, torch.Tensor):  # each keeps its types, and its device
            validate_data(self, X, y, skip_check_array=True)
        else:
            X = validate_data(self, X, accept_sparse=True, dtype=None, ensure_all_finite=False)
            validate_data(self, X, y, skip_check_array=True)
        labels = y if hasattr(y, "cat") else column_or_1d(y, warn=True)
        weights = self._choose_weights(sample_weight, len(labels))
        if all(option is None for option in (weights, self.intervened, self.clusters)):
            X, labels, weights = _merge_repeated_rows(X, labels)
        options = Options(**self.get_params() | {"weights": weights})
        encoder = TableEncoder(**options.get_encoder_options())
        table = encoder.fit_transform_table(encoder.read_table(X, {_TARGET: labels}))
        positions = np.arange(self.n_features_in_)
        self.support_ = np.isin(positions, blanket_in(table, len(positions), options))
        return self

    def _choose_weights(self, sample_weight: Any, row_count: int) -> Any:
        if sample_weight is not None:
            if self.weights is not None:
                raise ValueError("weights and sample_weight are both given; pass only one of them")
            is_tensor = isinstance(sample_weight, torch.Tensor)
            sample_weight = sample_weight if is_tensor else np.asarray(sample_weight)
            if sample_weight.shape != (row_count,):
                shape = list(sample_weight.shape)
                raise ValueError(f"sample_weight must have the shape [{row_count}], not {shape}")
            return sample_weight
        if not (self.weights is None or is_name(self.weights)) and len(self.weights) != row_count:
            raise ValueError(
                f"weights has {len(self.weights):,} values for {row_count:,} rows; "
                "pass them to fit as sample_weight, which cross-validation splits with the rows"
            )
        return self.weights

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.categorical = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _merge_repeated_rows(X: Any, y: Any) -> tuple[Any, Any, Any]:
    """Return the distinct rows of `X` and `y` and their counts, or both unchanged and None.

    In scikit-learn, a row that resampling repeats is equivalent to one with a `sample_weight`. Rows count as
    repeated if the first column of a float array has fractional values that identify them.
    """
    if not (isinstance(y, np.ndarray) and (issparse(X) or isinstance(X, np.ndarray)) and X.dtype.kind == "f"):
        return X, y, None
    rows = X.tocsr() if issparse(X) else X
    keys = rows[:, [0]].toarray()[:, 0] if issparse(X) else X[:, 0]
    _, firsts, groups, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    if not 1 < counts.mean() <= _MAX_MEAN_REPEATS or (keys == keys.round()).all():
        return X, y, None
    if (y != y[firsts[groups]]).any() or (rows != rows[firsts[groups]]).sum():
        return X, y, None
    return rows[firsts], y[firsts], counts
