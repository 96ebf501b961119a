# `torchtam.dynamics.learn` on a series, and `learn_events` on events.
defaults:
  - /LearnDynamics@_here_
  - _self_

name: dynamics
level: 0.05
lags: null       # series; null is fitted
timescale: null  # events; null is fitted
