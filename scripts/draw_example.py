"""Redraw docs/images/example.png, the graph learned from the example table."""

from pathlib import Path

import torchtam

structure = torchtam.learn(torchtam.simulate.example_table())
structure.plot().savefig(Path(__file__).parents[1] / "docs" / "images" / "example.png", dpi=192)
