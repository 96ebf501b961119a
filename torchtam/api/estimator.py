"""`learn` as an estimator, with scikit-learn's protocol and pgmpy's names."""

from copy import deepcopy
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch.distributed as dist

from torchtam.api.learning import learn
from torchtam.api.options import Keywords
from torchtam.api.structure import Structure

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

_DEFAULTS = {field.name: field.default for field in fields(Keywords)}
_FITTED_ATTRIBUTES = (
    "structure_",
    "causal_graph_",
    "adjacency_matrix_",
    "feature_names_in_",
    "n_features_in_",
)


class TAM(Keywords):
    """Takes the keywords of `learn`, and checks their values in `fit`.

    After `fit`: `structure_`, `causal_graph_` (a networkx DiGraph), `adjacency_matrix_` (a DataFrame in
    column order, rows pointing at columns), `feature_names_in_` and `n_features_in_`.
    With `hidden_causes`, `causal_graph_` is undirected and `structure_.pag` replaces `adjacency_matrix_`.

    Example:
        >>> import torchtam
        >>> model = torchtam.TAM(max_parents=3).fit(torchtam.simulate.example_table())
        >>> sorted(model.causal_graph_.predecessors("traffic"))
        ['roadworks', 'weather']
    """

    structure_: Structure

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _DEFAULTS}

    def set_params(self, **options: Any) -> Self:
        if unknown := sorted(options.keys() - _DEFAULTS.keys()):
            raise ValueError(f"TAM has no option {unknown[0]!r}; its options are {', '.join(_DEFAULTS)}")
        vars(self).update(options)
        return self

    def fit(self, X: Any, y: None = None) -> Self:
        self.structure_ = learn(X, **self.get_params())
        self.feature_names_in_ = np.array(self.structure_.names, object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self

    @property
    def causal_graph_(self) -> "nx.Graph":
        return self.structure_.to_networkx()

    @property
    def adjacency_matrix_(self) -> "pd.DataFrame":
        import pandas as pd

        names = self.structure_.names
        return pd.DataFrame(self.structure_.adjacency.long().cpu().numpy(), index=names, columns=names)

    if not TYPE_CHECKING:  # or a type checker would accept every attribute

        def __getattr__(self, name: str) -> Any:
            if name not in _FITTED_ATTRIBUTES or "structure_" in vars(self):
                return object.__getattribute__(self, name)
            try:
                from sklearn.exceptions import NotFittedError
            except ImportError:
                NotFittedError = AttributeError
            raise NotFittedError(f"This TAM is not fitted yet. Call fit before reading {name}.")

    def __sklearn_clone__(self) -> Self:
        return type(self)(**deepcopy(self.get_params(), {id(self.group): self.group}))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return a copy that shares `group`, which is a handle to other processes."""
        memo[id(self.group)], other = self.group, object.__new__(type(self))
        vars(other).update(deepcopy(vars(self), memo))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes without `group`, noting only whether it is the default process group."""
        is_default = self.group is not None and self.group is dist.group.WORLD
        return vars(self) | {"group": None, "uses_default_group": is_default}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if vars(self).pop("uses_default_group", False):
            self.group = dist.group.WORLD  # None in a process that has not joined a group

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        accepted = InputTags(allow_nan=True, categorical=True, sparse=True, string=True)
        return Tags(estimator_type=None, target_tags=TargetTags(required=False), input_tags=accepted)

    def __repr__(self) -> str:
        given = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{name}={text}" for name, text in given.items() if text != repr(_DEFAULTS[name])]
        return f"TAM({', '.join(changed)})"
