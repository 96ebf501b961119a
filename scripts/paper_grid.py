"""Draw the figure and print the tables of docs/experiments.md from a sweep of `experiment=paper`."""

import argparse
from collections import defaultdict
from pathlib import Path

from torchtam.experiments.results import collect
from torchtam.report.sweep_figures import result_figure
from torchtam.report.sweep_table import Row, means_of

DataSet = tuple[str, str, int, int, int, int]
Results = dict[str, dict[DataSet, dict[str, float]]]


def data_set(row: Row) -> DataSet:
    graph, model, d, n = (row.settings[f"data.{key}"] for key in ("graph", "model", "d", "n"))
    return graph, model, d, n, row.settings["seed"], row.replication


def print_table(results: Results, data_sets: set[DataSet]) -> None:
    """For the methods that finished all of these data sets."""
    methods = [method for method, finished in results.items() if data_sets <= finished.keys()]
    groups = defaultdict(list)
    for each in sorted(data_sets):
        groups[f"{each[0]}, {each[1].upper()}"].append(each)
    groups["**all**"] = sorted(data_sets)
    means = {
        label: [means_of([results[method][each] for each in group]) for method in methods]
        for label, group in groups.items()
    }
    lines = [[f"{len(data_sets):,} data sets", *methods], ["---", *["---:"] * len(methods)]]
    for label, row in means.items():
        lines.append([label, *(f"{mean['shd'].value:.2f} / {mean['cpdag_shd'].value:.2f}" for mean in row)])
    lines.append(["ms per data set", *(f"{1000 * mean['seconds'].value:,.1f}" for mean in means["**all**"])])
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path)
    parser.add_argument("--figure", type=Path, default=Path("docs/images/paper-grid.png"))
    arguments = parser.parse_args()
    sweep = collect(arguments.sweep)
    if figure := result_figure(sweep.cells, "shd"):
        arguments.figure.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(arguments.figure, dpi=110)

    results: Results = defaultdict(dict)
    for row in sweep.finished:
        results[sweep.label(row)][data_set(row)] = row.results
    covered = [set(finished) for finished in results.values()]
    widest, shared = max(covered, key=len), set.intersection(*covered)
    print_table(results, widest)
    if shared and shared != widest:
        print_table(results, shared)


if __name__ == "__main__":
    main()
