"""Layers, equivalence classes and graph formats."""
