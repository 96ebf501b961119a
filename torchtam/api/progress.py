"""A progress bar that appears only once a run has proved long."""

import time
from typing import Any

_PATIENCE = 2.0


class Progress:
    """`show` None means on a terminal only."""

    def __init__(self, show: bool | None) -> None:
        self._show, self._start = show, time.perf_counter()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._show is False or time.perf_counter() - self._start < _PATIENCE:
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}]"
            self._bar = tqdm(
                desc=stage,
                total=total,
                leave=False,
                disable=False if self._show else None,
                bar_format=layout,
                miniters=0,
            )
        self._bar.desc, self._bar.total = stage, total
        self._bar.update(done - self._bar.n)
