"""Time `learn(shard, group=...)` on ranks of one thread each, against one such process with all the rows."""

import argparse
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

import torchtam
from torchtam import metrics, simulate


def run(rank: int, size: int, folder: Path) -> None:
    torch.set_num_threads(1)
    table, truth = torch.load(folder / "table.pt", mmap=True)
    shard = table.tensor_split(size)[rank].clone()
    dist.init_process_group("gloo", (folder / f"store-{size}").as_uri(), world_size=size, rank=rank)
    group = dist.group.WORLD if size > 1 else None
    seconds = float("inf")
    for _ in range(2):  # the first also loads the kernels
        dist.barrier()
        start = time.perf_counter()
        found = torchtam.learn(shard, group=group, progress=False)
        seconds = min(seconds, time.perf_counter() - start)
    if rank == 0:
        torch.save((seconds, found.edges, metrics.shd(found.adjacency, truth)), folder / "result.pt")
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["mod", "table"])
    parser.add_argument("--variables", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--ranks", type=int, default=2)
    arguments = parser.parse_args()

    print(f"| model | one process, s | {arguments.ranks} ranks, s | speed-up | errors | same edges |")
    print("|---" * 6 + "|")
    for model in arguments.models:
        dag, results = simulate.random_dag("er", arguments.variables, seed=0), []
        table = simulate.sample(dag, model, arguments.rows, seed=0).data.contiguous()
        with tempfile.TemporaryDirectory() as name:
            torch.save(
                (table.float() if table.is_floating_point() else table.byte(), dag), Path(name, "table.pt")
            )
            for size in (1, arguments.ranks):
                mp.spawn(run, (size, Path(name)), size)
                results.append(torch.load(Path(name, "result.pt")))
        (alone, expected, errors), (shared, found, _) = results
        times = f"{alone:.1f} | {shared:.1f} | {alone / shared:.2f}"
        print(f"| {model} | {times} | {errors} | {'yes' if found == expected else 'NO'} |", flush=True)


if __name__ == "__main__":
    main()
