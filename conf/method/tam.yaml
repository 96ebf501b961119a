# The paper's Algorithm 3, with thresholds calibrated to the data.
defaults:
  - default
  - _self_

name: tam
method: tam
