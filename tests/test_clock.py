import signal
import threading
import time
from itertools import count

import numpy as np
import pytest
import torch
from scans import ladder, with_holes

import torchtam
from torchtam.clock import check_time, until
from torchtam.parallel import thread_map


def test_a_late_step_is_abandoned_on_every_thread():
    done = []
    with until(time.perf_counter() - 1):
        thread_map(done.append, range(100))
        done.append("the rest of the block")
    check_time()
    assert not done


@pytest.mark.skipif(torch.get_num_threads() < 2, reason="needs a second thread")
def test_a_worker_stops_once_its_caller_is_interrupted():
    started, stopped = threading.Event(), threading.Event()

    def job(_):
        if threading.current_thread() is caller:
            started.wait(10)
            raise KeyboardInterrupt
        try:
            started.set()
            for _ in range(2000):
                check_time()
                time.sleep(0.01)
        finally:
            stopped.set()

    caller = threading.current_thread()
    with pytest.raises(KeyboardInterrupt):
        thread_map(job, range(2))
    assert stopped.wait(10)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    columns = ladder(random.normal(size=(8, 500)))[0]
    columns[:2], columns[5] = columns[:2] > 0, np.exp(columns[5])
    return with_holes(columns, 0.1, random).T


@pytest.mark.parametrize("tick", [0.002, 0.3])
@pytest.mark.parametrize("method", ["auto", "tam"])
def test_time_may_run_out_at_any_step(table, method, tick, monkeypatch):
    """The clock moves on whenever it is read."""
    readings = count()
    monkeypatch.setattr(time, "perf_counter", lambda: next(readings) * tick)
    whole = torchtam.learn(table, method=method, time_limit=1e9)
    for share in np.linspace(0, 0.9, 12) * next(readings) * tick:
        structure = torchtam.learn(table, method=method, time_limit=share, required_edges=[(0, 2)])
        assert structure.cut_short
        assert (0, 2) in structure.edges
        assert len(structure.topological_order) == 8
    assert not whole.cut_short
    assert len(structure.edges) > len(whole.edges) / 2


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends signals")
def test_ctrl_c_inside_a_kernel_is_a_keyboard_interrupt():
    from torchtam.search.scanner import _rank

    candidates, merit = np.zeros((3000, 300), np.int32), np.random.default_rng(0).random((3000, 300))
    _rank(candidates[:1], merit[:1], 0.0, 300)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            while True:
                _rank(candidates, merit, 0.0, 300)
    finally:
        signal.signal(signal.SIGALRM, before)
