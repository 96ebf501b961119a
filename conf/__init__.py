"""Hydra's config groups for `torchtam run`."""
