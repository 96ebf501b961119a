# A random graph and a table drawn from it.
defaults:
  - /Synthetic@_here_
  - _self_

name: synthetic
graph: tree        # tree, er, sf (hubs are children), sf-out (hubs are parents), chain
model: add         # add, mod, table, gaussian, curved, interacting, heteroscedastic
d: 10
n: 2000
edges_per_node: 1  # er, sf and sf-out
noise: 0.2         # add and mod: the chance that Z = 1
levels: 3          # table
experiments: null  # the share of the columns that experiments set, one at a time, in half the rows
hidden: null       # the share of the columns to hide, from those with two children or more
