# FCI from andrey-core: pip install "torchtam[baselines]".
defaults:
  - /FCI@_here_
  - _self_

name: fci
alpha: 0.01
max_depth: null  # the largest conditioning set
