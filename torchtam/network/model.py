"""A Bayesian network as a PyTorch module."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from torchtam.atomic import FilePath, write_atomically
from torchtam.data.block import common_length
from torchtam.data.kinds import Scales, Selection
from torchtam.data.table import Column, Name
from torchtam.graphs.dag import Adjacency, from_parents, parent_sets, topological_order
from torchtam.information.choice import is_counted
from torchtam.network.assumed_arrows import AssumedArrows
from torchtam.network.budget import MEMORY
from torchtam.network.cells import Evidence, as_frame, as_numbers, read_rows, read_values
from torchtam.network.families import Fixed, Ignored, Mechanism
from torchtam.network.graph_input import read_training_data
from torchtam.network.group_nodes import (
    expand_edges,
    infer_group_cells,
    intervene_on_group,
    list_indicators,
    number_groups,
)
from torchtam.network.imputation import fit_network
from torchtam.network.inference import Inference, Seed
from torchtam.network.queries import Posterior
from torchtam.network.state import (
    Annotations,
    Layout,
    adopt_state_forms,
    decode_layout,
    encode_layout,
    load_families,
)
from torchtam.network.tables import categorical_parts, gaussian_parts
from torchtam.network.unseen_values import extend_families
from torchtam.network.weighting import BLOCK_ROWS
from torchtam.preprocessing.transform import (
    GivenColumn,
    find,
    find_evidence,
    has_numeric_levels,
    numbers,
    parts_of,
)

if TYPE_CHECKING:
    import pandas as pd


class BayesianNetwork(nn.Module):
    """One family for each column, whose product is the distribution of a row.

    Make one with `fit`, `from_tables`, `from_coefficients`, `from_state_dict` or `read_bif`. In a tensor,
    a categorical column holds its levels if they are numbers, and otherwise their positions.

    Example:
        >>> import torchtam
        >>> table = torchtam.simulate.example_table()
        >>> network = torchtam.BayesianNetwork.fit(torchtam.learn(table), table)
        >>> network.sample(5, seed=0).shape
        torch.Size([5, 10])
        >>> network.do({"traffic": "jammed"}).query("arrival").probabilities["late"] > 0.6
        True
    """

    _unit: Tensor

    def __init__(
        self, columns: Sequence[Column], families: Sequence[Mechanism], annotations: Annotations | None = None
    ) -> None:
        super().__init__()
        self.families: Any = nn.ModuleList(families)
        self._set_layout(columns, annotations or Annotations())
        self._nodes = {name: node for node, name in enumerate(self.names)}
        if len(self._nodes) < len(self.columns) or len(columns) != len(families):
            raise ValueError("a network needs a distinct name and one family for each column")
        self._order = topological_order(self._build_dag())
        # Follows `.to()`, even when no family has a parameter.
        like = next(self.parameters(), torch.ones((), dtype=torch.float64))
        self.register_buffer("_unit", like.new_ones(()), persistent=False)

    @classmethod
    @torch.inference_mode(False)
    def fit(
        cls,
        structure: Any,
        data: Any,
        *,
        prior: float = 1.0,
        categorical: Selection = None,
        continuous: Selection = None,
        ordinal: Scales = None,
        missing: Any = None,
        intervened: Any = None,
        weights: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Estimate every family of `structure` from `data`, on the data's device.

        Each is a table, or a regression with the nonlinear terms, interactions and heteroscedasticity that
        improve its score, on the support of its column. Missing values are imputed by Monte Carlo EM. `prior`
        is the weight, in rows, of the smoothing. Zero gives maximum likelihood. `missing`, `intervened`,
        `weights` and `clusters` are as in `learn`; those of a result apply again if `data` has the columns.

        `structure` is a result, a networkx.DiGraph, a list of edges or a file of them. Unless it is a result,
        the kinds of its columns are read as in `learn`, with `categorical`, `continuous` and `ordinal`.
        """
        if not 0 <= prior < math.inf:
            raise ValueError(f"prior must be a finite number of rows, zero or more, not {prior!r}")
        data = list(data) if isinstance(data, Iterator) else data  # it may be read more than once
        kinds = {"categorical": categorical, "continuous": continuous, "ordinal": ordinal}
        design = {"intervened": intervened, "weights": weights, "clusters": clusters}
        table, columns, dag, annotations, settings = read_training_data(
            structure, data, kinds | design | {"missing": missing}
        )
        method, estimator = map(settings.get, ("method", "estimator"))
        linear = estimator == "gaussian" or method not in (None, "auto")
        parents = [sorted(of_node) for of_node in parent_sets(dag)]
        fitted = fit_network(table, parents, is_counted(table, estimator), linear, prior)
        fitted |= list_indicators(number_groups(annotations.one_hot_groups, len(columns)))
        return cls(columns, [fitted.get(node) or Ignored() for node in range(len(columns))], annotations)

    @classmethod
    def from_tables(
        cls,
        parents: Sequence[Sequence[int]],
        tables: Sequence[Any],
        *,
        names: Sequence[Name] | None = None,
        levels: Sequence[Sequence[Any]] | None = None,
    ) -> Self:
        """`tables[i]` has an axis for each node in `parents[i]`, and a last one for node i's levels."""
        return cls(*categorical_parts(parents, tables, names, levels))

    @classmethod
    def from_coefficients(
        cls,
        coefficients: Any,
        *,
        scales: Any = 1.0,
        intercepts: Any = 0.0,
        names: Sequence[Name] | None = None,
    ) -> Self:
        """The linear Gaussian network x = intercepts + x @ coefficients + scales * noise."""
        return cls(*gaussian_parts(coefficients, scales, intercepts, names))

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Tensor]) -> Self:
        """Rebuild a network from its `state_dict` alone, which also holds its graph and levels."""
        layout = decode_layout(state["_extra_state"])
        return cls(layout.columns, load_families(state, layout), layout.annotations)

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self.columns]

    @property
    def edges(self) -> list[tuple[Name, Name]]:
        names = self.names
        return [(names[source], names[target]) for source, target in self.adjacency.nonzero().tolist()]

    @property
    def adjacency(self) -> Tensor:
        """Boolean [d, d], where [i, j] means i -> j."""
        return torch.tensor(expand_edges(self._build_dag(), self._groups), device=self.device)

    @property
    def device(self) -> torch.device:
        return self._unit.device

    def log_prob(
        self,
        data: Any,
        *,
        draws: int = 256,
        seed: Seed = 0,
        memory: float = MEMORY,
        return_exact: bool = False,
    ) -> Any:
        """The log probability of each row of a table or a tensor [..., d]. Ignored columns do not count.

        Missing cells are summed out: exactly if they are categorical and that fits in `memory` bytes, and
        otherwise with `draws` weighted completions. `return_exact` adds which rows are exact.
        """
        is_stacked = isinstance(data, Tensor) and data.ndim not in (0, 2)
        rows, draws = data.reshape(-1, data.shape[-1]) if is_stacked else data, _positive("draws", draws)
        parts = parts_of(rows, self.columns, missing=self._list_missing_values(rows))
        if not (evidence := self._read_rows(find(parts, self.columns))).cells:
            raise ValueError("every column of this network is ignored")
        self._assumed.check_all_answers()
        found = self._inference(memory, seed).answer_rows(
            lambda inference, cells, _: inference.log_probs(cells, draws), evidence, common_length(parts)
        )
        result, is_exact = (part.view(data.shape[:-1]) if is_stacked else part for part in found)
        return (result.to(self._unit), is_exact) if return_exact else result.to(self._unit)

    forward = log_prob

    def predict(
        self,
        rows: Any,
        target: Name,
        *,
        samples: int = 1000,
        seed: Seed = 0,
        memory: float = MEMORY,
        return_exact: bool = False,
    ) -> Any:
        """The probabilities [rows, levels] of `target`, or its means [rows], given each row's other cells.

        Absent columns and missing cells are summed out. That is exact unless it involves a continuous column
        other than the target, or more than `memory` bytes; then a row gets draws worth `samples` independent
        ones. `return_exact` adds which rows are exact.

        Example:
            >>> from torchtam import BayesianNetwork
            >>> tables = [[0.75, 0.25], [[0.75, 0.25], [0.25, 0.75]]]
            >>> network = BayesianNetwork.from_tables([[], [0]], tables, names=["rain", "wet"])
            >>> network.predict({"wet": [0, 1, None]}, "rain").detach().numpy().round(2).tolist()
            [[0.9, 0.1], [0.5, 0.5], [0.75, 0.25]]
        """
        node, samples = self._node(target), _positive("samples", samples)
        found, row_count = find_evidence(rows, self.columns, node, self._list_missing_values(rows))
        self._assumed.check_answer(node, found)
        result, is_exact = self._inference(memory, seed).answer_rows(
            lambda inference, *given: inference.predictions(node, *given, samples),
            self._read_rows(found),
            row_count,
        )
        return (result.to(self._unit), is_exact) if return_exact else result.to(self._unit)

    @torch.no_grad()
    def sample(self, n: int, *, seed: Seed = None, dtype: torch.dtype | None = None) -> Tensor:
        """[n, d] by ancestral sampling: int64 if every column has whole-number levels or labels, else floats.

        Without a seed or a generator each call differs. The global random state is never used.
        """
        whole = all(
            column.kind == "categorical" and all(number % 1 == 0 for number in numbers(column))
            for column in self.columns
        )
        return self.rsample(n, seed=seed, dtype=dtype or (torch.int64 if whole else None))

    def rsample(self, n: int, *, seed: Seed = None, dtype: torch.dtype | None = None) -> Tensor:
        """As `sample`, with gradients from continuous columns to the parameters and to the tensors of `do`.

        None passes through the draw of a categorical column. `predict` has the whole gradient of a mean.

        Example:
            >>> import torch
            >>> from torchtam import BayesianNetwork
            >>> dose = torch.tensor(1.0, requires_grad=True)
            >>> network = BayesianNetwork.from_coefficients([[0, 2], [0, 0]], names=["dose", "level"])
            >>> network.do({"dose": dose}).rsample(8, seed=0)[:, 1].mean().backward()
            >>> dose.grad
            tensor(2.)
        """
        if n < 0:
            raise ValueError(f"cannot sample {n} rows")
        rows = torch.empty(n, len(self.columns), dtype=dtype or self._unit.dtype, device=self.device)
        self._assumed.check_all_answers()
        weighting = self._inference(MEMORY, seed).make_weighting()
        for start in range(0, n, BLOCK_ROWS):
            cells = weighting.draw(min(BLOCK_ROWS, n - start))
            columns = [as_numbers(cells[node], c, rows.dtype) for node, c in enumerate(self.columns)]
            rows[start : start + BLOCK_ROWS] = torch.stack(columns).T
        return rows

    def to_frame(self, rows: Tensor) -> "pd.DataFrame":
        """Rows such as those of `sample`, with their column names and levels."""
        cells, extended = self._read_rows(find(parts_of(rows, self.columns), self.columns))
        return as_frame(cells, [extended.get(node, column) for node, column in enumerate(self.columns)])

    def do(self, interventions: Mapping[Name, Any]) -> Self:
        """The network with these columns cut from their parents and held. It shares the other parameters.

        An answer that depends on the direction of an assumed arrow raises ValueError.
        """
        settings, extended = self._read_values(interventions)
        columns, families = extend_families(self._variables, self.families, extended, self._unit)
        for node, group in self._groups.items():
            if settings.keys() & group:
                families[node] = intervene_on_group(families[node], columns[node], group, settings)
        for node in settings.keys() - list_indicators(self._groups).keys():
            families[node] = Fixed(settings[node][0])
        network = type(self)(columns, families, self._annotations)
        network._unit = self._unit
        network._assumed.check_any_answer()
        return network

    def query(
        self,
        target: Name,
        given: Mapping[Name, Any] | None = None,
        *,
        samples: int = 50_000,
        seed: Seed = 0,
        memory: float = MEMORY,
    ) -> Posterior:
        """The distribution of `target` on seeing `given`. Its `method` says how it was found.

        It is exact unless it involves a continuous column that is not given, or more than `memory` bytes.
        Then it comes from draws worth `samples` independent ones.
        """
        node, (cells, extended) = self._node(target), self._read_values(given or {})
        self._assumed.check_answer(node, cells)
        inference = self._inference(memory, seed).extend_levels(extended)
        cells = infer_group_cells(cells, self._variables, self._groups)
        return inference.posterior(node, cells, _positive("samples", samples))

    def to_bif(self, path: FilePath) -> None:
        from torchtam.network.bif_writer import bif_text

        self._assumed.check_all_answers()
        write_atomically(path, bif_text(self._variables, self.families, self.device))

    def get_extra_state(self) -> Tensor:
        """Return the graph, the levels and the annotations as a tensor."""
        parents = [family.parents for family in self.families]
        return encode_layout(Layout(self._variables, parents, self._annotations))

    def set_extra_state(self, state: Tensor) -> None:
        """`_load_from_state_dict` has read it."""

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any, **options: Any) -> None:  # type: ignore[override]
        own = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
        if "_extra_state" in own:
            self._set_layout(*adopt_state_forms(own, self._variables, self.families, self._unit))
        super()._load_from_state_dict(state, prefix, *rest, **options)

    def __repr__(self) -> str:
        return f"BayesianNetwork({len(self.columns)} nodes, {len(self.edges)} edges)"

    def _set_layout(self, columns: Sequence[Column], annotations: Annotations) -> None:
        """`columns` end with the variables of the one-hot groups, which are nodes but not columns."""
        self._variables, self._annotations = tuple(columns), annotations
        self._groups = number_groups(annotations.one_hot_groups, len(columns))
        self.columns = self._variables[: len(columns) - len(self._groups)]
        self._assumed = AssumedArrows(columns, self.families, set(annotations.assumed_arrows))

    def _inference(self, memory: float, seed: Seed) -> Inference:
        return Inference(self._variables, self.families, self._order, self._unit, memory, seed)

    def _read_rows(self, found: Mapping[int, GivenColumn]) -> Evidence:
        cells, extended = read_rows(found, self.columns, self._unit)
        return Evidence(infer_group_cells(cells, self._variables, self._groups), extended)

    def _read_values(self, values: Mapping[Name, Any]) -> Evidence:
        return read_values({self._node(name): x for name, x in values.items()}, self.columns, self._unit)

    def _list_missing_values(self, data: Any) -> tuple[str, ...]:
        """A tensor gives text levels by position, which a declared missing value must not mask."""
        has_positions = isinstance(data, Tensor) and not all(map(has_numeric_levels, self.columns))
        return () if has_positions else self._annotations.missing

    def _node(self, name: Name) -> int:
        if name not in self._nodes:
            raise ValueError(f"there is no column {name!r}")
        column = self.columns[self._nodes[name]]
        if column.kind == "ignored":
            raise ValueError(f"column {name!r} is not modelled ({column.reason})")
        return self._nodes[name]

    def _build_dag(self) -> Adjacency:
        return from_parents([family.parents for family in self.families])


def _positive(name: str, count: int) -> int:
    if count < 1:
        raise ValueError(f"{name} must be at least 1, not {count}")
    return count
