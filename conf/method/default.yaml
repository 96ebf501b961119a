# `torchtam.learn`. Any of its keywords can be set, such as method.effort or method.kappa.
defaults:
  - /Learn@_here_
  - _self_

name: default
