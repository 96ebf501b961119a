"""Hydra experiments: typed configs, the jobs they describe, and the results those leave."""
