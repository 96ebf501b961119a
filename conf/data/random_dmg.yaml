# A random directed mixed graph, whose separations answer the tests of method=oracle.
defaults:
  - /RandomDMG@_here_
  - _self_

name: random_dmg
d: 5
max_edges: 15  # of the maximal graph, loops of both kinds included
