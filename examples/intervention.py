"""From a CSV file to a graph to the effect of a treatment.

Severe cases are treated more often and recover less, so in the file the treatment seems to do harm.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import torchtam

simulator = torchtam.BayesianNetwork.from_tables(
    names=["severe", "insured", "smoker", "treated", "recovered"],
    levels=[["no", "yes"]] * 5,
    parents=[[], [], [], [0, 1], [0, 2, 3]],
    tables=[
        [0.5, 0.5],
        [0.4, 0.6],
        [0.7, 0.3],
        [[[0.95, 0.05], [0.75, 0.25]], [[0.35, 0.65], [0.1, 0.9]]],
        [
            [[[0.2, 0.8], [0.05, 0.95]], [[0.35, 0.65], [0.2, 0.8]]],
            [[[0.7, 0.3], [0.5, 0.5]], [[0.85, 0.15], [0.7, 0.3]]],
        ],
    ],
)


def effect(network):
    """How much treating everyone, rather than no one, raises the chance of recovery."""
    yes, no = (network.do({"treated": level}).query("recovered") for level in ("yes", "no"))
    return yes.probabilities["yes"] - no.probabilities["yes"]


def association(network):
    yes, no = (network.query("recovered", given={"treated": level}) for level in ("yes", "no"))
    return yes.probabilities["yes"] - no.probabilities["yes"]


def main():
    with TemporaryDirectory() as directory:
        path = Path(directory) / "patients.csv"
        simulator.to_frame(simulator.sample(10_000, seed=0)).to_csv(path, index=False)
        # `do` needs to know the directions of the arrows at the treatment.
        tiers = [["severe", "insured", "smoker"], ["treated"], ["recovered"]]
        structure = torchtam.learn(path, temporal_order=tiers)
        network = torchtam.BayesianNetwork.fit(structure, path)

    print(*(f"{source} -> {target}" for source, target in structure.edges), sep="\n")
    results = {
        "association": association(network),
        "estimated effect": effect(network),
        "true effect": effect(simulator),
    }
    for name, value in results.items():
        print(f"{name:>16}: {value:+.2f}")
    return results


if __name__ == "__main__":
    main()
