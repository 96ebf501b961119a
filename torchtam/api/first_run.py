"""The first fit on a machine compiles the kernels for every kind of table.

numba compiles on one thread, so processes of their own rehearse side by side and leave the code in its
cache. Whatever they fail to leave there is compiled when it is first called.
"""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

from torchtam.compiled import announce_compiling, cache_directories, source_stamp
from torchtam.counting.dense import sum_dense

is_settled = False
"""Whether this process need not look again."""


def compile_once() -> None:
    global is_settled
    if not is_settled and (folder := cast(Any, sum_dense).stats.cache_path):
        with suppress(OSError):
            _fill_cache(Path(folder))
    is_settled = True


def _fill_cache(folder: Path) -> None:
    receipt = folder / "rehearsed"

    def is_filled() -> bool:
        return receipt.exists() and receipt.read_text() == source_stamp()

    if not is_filled():
        from filelock import FileLock

        announce_compiling()
        with FileLock(folder / "rehearsal.lock"):  # the jobs of a sweep all start at once
            if not is_filled():
                # A process that is killed while numba writes its cache leaves these. Any that a live
                # process is writing now will have been renamed by the end of the compilation.
                stale_files = [path for each in cache_directories for path in each.glob("*.nb[ic].tmp.*")]
                _rehearse()
                for path in stale_files:
                    path.unlink(missing_ok=True)
                receipt.write_text(source_stamp())


def _rehearse() -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with ExitStack() as stack:
        processes = []
        for part in ("counts", "regressions"):
            command = [sys.executable, "-P", "-m", "torchtam.api.rehearsal", part]
            # The child exits when this pipe closes, which the kernel does even after SIGKILL.
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)  # on Ctrl-C
            processes.append(process)
        for process in processes:
            process.wait()
