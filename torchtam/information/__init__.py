"""Entropies and evidence from counts, covariances or neighbours, behind one interface."""
