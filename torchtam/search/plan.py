"""What a search is asked to do."""

from dataclasses import dataclass

SMALL = 12
"""Nodes. Further rounds cost little below this."""
_DENSE = 4
"""Edges per node. No sparse graph explains such a table, and further rounds would be slow and idle."""


@dataclass(frozen=True)
class Plan:
    method: str = "auto"
    estimator: str | None = None
    backward: bool = False
    joint_masking: bool = False
    kappa: float | None = None
    omega: float | None = None
    effort: float = 1.0
    seed: int = 0
    has_latent_confounders: bool = False
    is_draft: bool = False
    """Whether the graph only serves to fill holes, and needs no last touches."""

    def most_edges(self, n_nodes: int) -> float:
        """A denser graph is not refined under slow scores."""
        return _DENSE * self.effort * max(n_nodes, SMALL)
