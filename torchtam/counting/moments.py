"""Sums of products over rows: what regression reads, as counting reads cells."""

from collections import defaultdict
from contextlib import suppress

import torch
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.clock import check_time
from torchtam.data.study import Study

CHUNK_CELLS = 1 << 20
_FEWEST_ROWS = 512
"""Shorter chunks would spend their time adding to the result."""
_BAND = 128


def chunk_cells(device: torch.device) -> int:
    """As many as stay in a CPU's cache, or fill a GPU."""
    return CHUNK_CELLS * (1 if device.type == "cpu" else 64)


def row_chunks(n_rows: int, cells_per_row: int, device: torch.device) -> list[slice]:
    step = max(chunk_cells(device) // max(cells_per_row, 1), _FEWEST_ROWS)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def product(left: Tensor, right: Tensor) -> Tensor:
    """In the operands' own precision, whatever the caller has set for a network's training."""
    is_exact = left.dtype == torch.float64
    with suppress(RuntimeError):  # torch refuses to say once its newer settings are in use
        is_exact = is_exact or torch.get_float32_matmul_precision() == "highest"
    with torch.autocast(left.device.type, enabled=False):
        return left @ right if is_exact else (left.double() @ right.double()).to(left.dtype)


class Moments:
    """Of the columns of chunks [rows, width], which are roughly centred.

    A chunk is summed in its own precision, and the chunks in float64. Only the products that involve a
    column from `first` on are taken.
    """

    def __init__(self, width: int, device: torch.device, first: int = 0) -> None:
        self._first, self._sums = first, torch.zeros(width, dtype=torch.float64, device=device)
        self._count, self._products = self._sums.new_zeros(()), self._sums.new_zeros(width - first, width)
        self.totals = self._count, self._sums, self._products

    @property
    def n_rows(self) -> float:
        return float(self._count)

    def add(self, chunk: Tensor, weights: Tensor | None = None) -> None:
        weighted = chunk if weights is None else chunk * weights.to(chunk.dtype)[:, None]
        self._count += len(chunk) if weights is None else weights.sum()
        self._sums += weighted.sum(0)
        # Bands of the lower triangle halve the work.
        for top in range(self._first, chunk.shape[1], _BAND):
            check_time()
            end = top + _BAND
            self._products[top - self._first : end - self._first, :end] += product(
                weighted[:, top:end].T, chunk[:, :end]
            )

    def complement(self, whole: "Moments") -> None:
        """Become the moments of the other rows of `whole`."""
        for own, of_all in zip(self.totals, whole.totals, strict=True):
            own.neg_().add_(of_all)

    def finish(self) -> tuple[Floats, Floats]:
        """The means [width] and the covariances [width - first, width], on the host."""
        square, n_rows = self._products[:, self._first :], self.n_rows or 1
        for top in range(_BAND, len(square), _BAND):
            square[:top, top : top + _BAND] = square[top : top + _BAND, :top].T
        means = self._sums / n_rows
        covariances = self._products.div_(n_rows).addr_(means[self._first :], means, alpha=-1)
        return means.cpu().numpy(), covariances.cpu().numpy()


class StudyMoments:
    """The moments of the rows that count for each experiment's targets. Only the fewer of those rows and
    the others are read again, so that the rows cost about as much under a hundred experiments as under one.
    """

    def __init__(self, study: Study, width: int, device: torch.device, first: int = 0) -> None:
        self._study = study
        self._waiting = defaultdict[int, list[tuple[Tensor, Tensor | None]]](list)
        self._moments = [Moments(width, device, first) for _ in range(study.n_experiments)]
        self._is_rare = [] if study.was_set is None else [2 * int(x.sum()) < len(x) for x in study.was_set]

    def add(self, chunk: Tensor, place: slice) -> None:
        weights, was_set, _ = self._study.of_rows(place)
        self._moments[0].add(chunk, weights)
        for number, marks in enumerate(() if was_set is None else was_set[1:], 1):
            if len(rows := (marks == self._is_rare[number]).nonzero()[:, 0]):
                self._waiting[number].append((chunk[rows], None if weights is None else weights[rows]))
                if sum(len(some) for some, _ in self._waiting[number]) >= _FEWEST_ROWS:
                    self._add_waiting(number)

    def _add_waiting(self, number: int) -> None:
        chunks, weights = zip(*self._waiting.pop(number), strict=True)
        self._moments[number].add(torch.cat(chunks), None if weights[0] is None else torch.cat(weights))

    def totals(self) -> list[Tensor]:
        """The sums of all rows that were added."""
        for number in list(self._waiting):
            self._add_waiting(number)
        return [total for moments in self._moments for total in moments.totals]

    def finish(self) -> list[tuple[Floats, Floats]]:
        self.totals()
        for moments, is_rare in zip(self._moments[1:], self._is_rare[1:], strict=True):
            if is_rare:
                moments.complement(self._moments[0])
        return [moments.finish() for moments in self._moments]
