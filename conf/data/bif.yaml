# Samples of a Bayesian network in a BIF file.
defaults:
  - /Bif@_here_
  - _self_

name: bif
path: ???
n: 5000
experiments: null  # the share of the columns that experiments set, one at a time, in half the rows
hidden: null       # the share of the columns to hide, from those with two children or more
