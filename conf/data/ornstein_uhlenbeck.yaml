# A sampled linear diffusion. Use it with method=dynamics.
defaults:
  - /OrnsteinUhlenbeck@_here_
  - _self_

name: ornstein_uhlenbeck
d: 5               # observed processes
hidden: 2          # each drives two of them
edges_per_node: 1
n: 10000           # steps
dt: 0.1            # each process forgets its past in about time 1
