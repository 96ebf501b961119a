"""Estimating a total effect from the rows, once a graph has said what to adjust for."""
