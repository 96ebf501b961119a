# The program and thresholds of the paper's experiments.
defaults:
  - tam
  - _self_

name: authors
masking: joint
estimator: wu-yang
kappa: 0.005
omega: 0.001
