# Events that raise the rates of later events. Use it with method=dynamics.
defaults:
  - /Hawkes@_here_
  - _self_

name: hawkes
d: 5               # observed processes
hidden: 2          # each drives two of them
edges_per_node: 1
horizon: 20000     # an effect lasts about time 1
