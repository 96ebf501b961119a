"""Kernels are compiled once for all kinds of table, and again after any change to the source."""

import importlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numba
import psutil
import pytest

import torchtam
from torchtam.api import first_run

EVERY_KIND = """
import numpy as np, pandas as pd, torchtam
from numba.core import event

values = np.random.default_rng(0).normal(size=(1500, 8)).cumsum(1)
values[:, 7] += values[:, 0] * values[:, 3]
mixed = pd.DataFrame(values).assign(sign=np.where(values[:, 2] > 0, "up", "down"), scale=values[:, 1].round())
holes = np.random.default_rng(1).random(mixed.shape) < 0.05
with event.install_recorder("numba:compile") as recorded:
    for table in (values > 0, values, mixed, mixed.mask(holes), pd.DataFrame(values > 0).mask(holes[:, :8])):
        assert torchtam.learn(table).edges
print(*{compiled.data["dispatcher"].py_func.__module__ for _, compiled in recorded.buffer})
"""
CONSTANT = """
from collections import namedtuple
{name} = namedtuple("{name}", "offset")
VALUE, ARGUMENT = {value}, {name}(0)
"""
CALLER = """
from torchtam.compiled import kernel
from torchtam.constant import ARGUMENT, VALUE

@kernel
def value(argument):
    return VALUE + argument.offset

print(value(ARGUMENT), len(value.stats.cache_hits))
"""
INTRINSIC_CALLER = """
import numba, numpy as np
from torchtam.compiled import kernel, lowest_bit, step

@step
def find_bit(mask):
    return lowest_bit(mask)

@kernel
def sum_bits(masks):
    return np.array([find_bit(mask) for mask in masks]).sum()

print(sum_bits(np.array([2, 8])), type(numba.njit(lambda: 0)).__name__)
"""


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def run(code, folder, **variables):
    command, environment = [sys.executable, "-c", code], os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)


def test_the_first_fit_compiles_for_every_kind_of_table(tmp_path):
    first, second = (run(EVERY_KIND, tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stderr.count("compiling") == 1
    # Only the small kernel that reads each dtype is left.
    assert {name for name in first.stdout.split() if name.startswith("torchtam")} == {"torchtam.data.narrow"}
    assert not second.stdout.strip() and "compiling" not in second.stderr


def test_an_edit_to_another_file_reaches_a_cached_kernel(tmp_path):
    package = tmp_path / "torchtam"
    shutil.copytree(Path(torchtam.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)
    printed = []
    for value, name in [(1, "Old"), (1, "Old"), (22, "Old"), (22, "Renamed")]:
        (package / "constant.py").write_text(CONSTANT.format(value=value, name=name))
        printed.append(run("import torchtam.caller", tmp_path).stdout.strip())
    assert printed == ["1 0", "1 1", "22 0", "22 0"]


def test_numba_compiles_a_function_without_a_module():
    importlib.import_module("torchtam.compiled")  # registers the listener that sees every compilation
    namespace = {}
    exec("def square(x): return x * x", namespace)  # as sympy.lambdify does
    assert namespace["square"].__module__ is None
    assert numba.njit(namespace["square"])(3) == 9


def test_disabling_the_jit_affects_only_the_callers_functions(tmp_path):
    (tmp_path / "kernels.py").write_text(INTRINSIC_CALLER)
    search_path = os.pathsep.join(sys.path)
    result = run("import kernels", tmp_path, NUMBA_DISABLE_JIT="1", PYTHONPATH=search_path)
    assert result.stdout.split() == ["4", "function"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_compiler_processes_exit_when_their_parent_is_killed(tmp_path):
    command = [sys.executable, "-c", "from torchtam.api.first_run import _rehearse; _rehearse()"]
    children = []
    with psutil.Popen(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}) as parent:
        try:
            wait_until(lambda: len(parent.children()) == 2)
            children = parent.children()
            parent.kill()
            wait_until(lambda: not any(map(is_running, children)))
        finally:
            for process in filter(is_running, [parent, *children]):
                process.kill()
    assert not list(tmp_path.rglob("*.nbc"))  # they did not run to completion


def test_temporary_cache_files_of_a_killed_compiler_are_removed(tmp_path, monkeypatch):
    for name in ("dense.sum_dense-9.py315.1.nbc.tmp.0123", "dense.sum_dense-9.py315.1.nbc"):
        (tmp_path / name).touch()
    monkeypatch.setattr(first_run, "cache_directories", {tmp_path})
    monkeypatch.setattr(first_run, "_rehearse", lambda: None)
    first_run._fill_cache(tmp_path)
    assert [path.name for path in tmp_path.glob("dense.*")] == ["dense.sum_dense-9.py315.1.nbc"]
