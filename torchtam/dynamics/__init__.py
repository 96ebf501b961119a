"""Which processes drive which, in a system that evolves in time with feedback and hidden processes."""

from torchtam.dynamics.dmg import DMG
from torchtam.dynamics.learning import learn, learn_events
from torchtam.dynamics.oracle import learn_from_oracle, oracle_steps, screen
from torchtam.dynamics.result import Dynamics
from torchtam.temporal.independence import LocalIndependence, event_tests, series_tests

__all__ = [
    "DMG",
    "Dynamics",
    "LocalIndependence",
    "event_tests",
    "learn",
    "learn_events",
    "learn_from_oracle",
    "oracle_steps",
    "screen",
    "series_tests",
]
