"""With few rows, a network that reads only each column's learned parents generalises better.

The rival is the same network with no mask but the one that makes it a likelihood at all: each column
reads every earlier one. Both stop at their best epoch on the same validation rows.
"""

import copy

import torch
from torch import nn

import torchtam


class Autoregressive(nn.Module):
    """A small perceptron for each binary column j, which reads the columns i where mask[i, j] is set."""

    def __init__(self, mask, width=16):
        super().__init__()
        d = len(mask)
        self.register_buffer("mask", mask.repeat_interleave(width, 1).T)
        self.hidden = nn.Linear(d, d * width)
        self.output = nn.Conv1d(d * width, d, 1, groups=d)

    def forward(self, rows):
        """The mean log likelihood of a row."""
        hidden = nn.functional.linear(2 * rows - 1, self.hidden.weight * self.mask, self.hidden.bias)
        logits = self.output(hidden.relu().T).T
        return torch.distributions.Bernoulli(logits=logits).log_prob(rows).sum(1).mean()


def trained(mask, training, validation):
    torch.manual_seed(0)
    model = Autoregressive(mask)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    best, best_score = model, -torch.inf
    for _ in range(150):
        optimizer.zero_grad()
        (-model(training)).backward()
        optimizer.step()
        if (score := model(validation).item()) > best_score:
            best, best_score = copy.deepcopy(model), score
    return best


def main(seed=0):
    dag = torchtam.simulate.random_dag("er", 30, seed=seed)
    rows = torchtam.simulate.sample(dag, "table", 5500, levels=2, seed=seed).data.float()
    training, validation, held_out = rows.split([400, 100, 5000])

    structure = torchtam.learn(training)
    position = torch.tensor(structure.topological_order).argsort()
    masks = {"masked": structure.adjacency, "unmasked": position[:, None] < position}

    scores = {name: trained(mask, training, validation)(held_out).item() for name, mask in masks.items()}
    for name, score in scores.items():
        print(f"{name:>8}: {score:.2f} nats per held-out row")
    return scores


if __name__ == "__main__":
    main()
