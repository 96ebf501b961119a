# `torchtam.dynamics.learn_from_oracle`, with the tests and removed edges of each step.
defaults:
  - /LearnFromOracle@_here_
  - _self_

name: oracle
prune_round_trips: true  # false leaves a -> b -> a to the last step, as the authors' program does
