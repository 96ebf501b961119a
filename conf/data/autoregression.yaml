# A series in which each step depends on the last. Use it with method=dynamics.
defaults:
  - /Autoregression@_here_
  - _self_

name: autoregression
d: 5               # observed processes
hidden: 2          # each drives two of them
edges_per_node: 1
n: 10000           # steps
binary: false      # true gives logistic 0/1 processes, false linear Gaussian ones
