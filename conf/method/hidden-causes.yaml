# `torchtam.learn`, allowing for hidden common causes. It gives a PAG.
defaults:
  - default
  - _self_

name: hidden-causes
hidden_causes: true
