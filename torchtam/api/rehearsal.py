"""Small jobs that between them call the kernels of `learn`. They share none, and take about as long."""

import gc
import os
import sys
import threading

import numpy as np

_WALKS = np.random.default_rng(0).normal(size=(1000, 4)).cumsum(1)
_NODES = np.arange(4, dtype=np.int32)


def counts() -> None:
    from torchtam.api.learning import learn
    from torchtam.counting.panel import MOST_PACKED_CODES

    many_levels = np.arange(len(_WALKS)) % (MOST_PACKED_CODES + 1)
    learn(np.c_[_WALKS > 0, many_levels], categorical=[4], device="cpu", progress=False)


def regressions() -> None:
    import torch

    from torchtam.data.table import Column, Table
    from torchtam.information.logistic import class_shares
    from torchtam.information.measured import MeasuredSource

    columns, values = tuple(Column(node, "continuous", "") for node in range(4)), torch.tensor(_WALKS.T)
    table = Table(columns, values[:0].byte(), values.contiguous())
    source = MeasuredSource(table, linear=False, unit_free=True)
    source.scan(_NODES, np.roll(_NODES, 1)[:, None])
    source.with_products([(3, (1, 2))])
    class_shares(source.grams.of(0), 0)


def _exit_with_parent() -> None:
    """Block until the parent's end of the stdin pipe is closed, then terminate this process."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()  # ahead of the slow imports
    from torchtam.api import first_run

    first_run.is_settled = True
    gc.disable()  # it would walk all of torch's objects over and over, and once more at exit
    {"counts": counts, "regressions": regressions}[sys.argv[1]]()
    gc.freeze()
