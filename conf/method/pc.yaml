# PC from andrey-core: pip install "torchtam[baselines]".
defaults:
  - /PC@_here_
  - _self_

name: pc
alpha: 0.01
max_depth: null  # the largest conditioning set
