"""How the time and memory of `torchtam learn` grow with the size of a CSV file.

    python scripts/benchmark_files.py [MEGABYTES ...]

Each file holds a chain of 20 columns of codes and text, and is learned in a process of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

N_COLUMNS = 20
ROWS_PER_BATCH = 20_000
WORDS = np.array(["low", "medium", "high"])


def write_chain(path: Path, n_bytes: float) -> int:
    """Write batches until the file has this size, and return the number of rows."""
    rng = np.random.default_rng(0)
    n_rows = 0
    with path.open("wb") as file:
        while file.tell() < n_bytes:
            steps = rng.random((N_COLUMNS, ROWS_PER_BATCH)) < 0.2
            chain = (steps.cumsum(axis=0) % 3).astype(np.int8)
            table = pa.table({f"x{j:02}": WORDS[codes] if j % 2 else codes for j, codes in enumerate(chain)})
            options = pyarrow.csv.WriteOptions(include_header=n_rows == 0, quoting_style="none")
            pyarrow.csv.write_csv(table, file, options)
            n_rows += ROWS_PER_BATCH
    return n_rows


def learn(path: Path) -> tuple[float, float, int]:
    """Seconds, peak memory in MB, and the number of edges."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "torchtam", "learn", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        _, status, usage = os.wait4(process.pid, 0)
        edges, messages = process.communicate()
    if status:
        raise SystemExit(messages)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak / 1e6, len(edges.splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("megabytes", nargs="*", type=float, default=[1, 100, 400])
    sizes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chain.csv")
        write_chain(path, 1)
        learn(path)  # compiles the kernels
        print(f"{'file MB':>8} {'rows':>12} {'seconds':>8} {'peak MB':>8} {'edges':>6}")
        for megabytes in sizes:
            n_rows = write_chain(path, megabytes * 1e6)
            seconds, peak, n_edges = learn(path)
            print(f"{path.stat().st_size / 1e6:8.0f} {n_rows:12,} {seconds:8.1f} {peak:8.0f} {n_edges:6}")


if __name__ == "__main__":
    main()
