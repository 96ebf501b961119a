# GES from andrey-core: pip install "torchtam[baselines]".
defaults:
  - /GES@_here_
  - _self_

name: ges
score: bdeu  # for categorical tables: bdeu or bic
max_parents: null
