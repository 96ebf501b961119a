"""Boundaries, orders and orientation. The search never sees a row of data."""
