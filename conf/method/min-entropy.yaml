# The order of Theorem C.5: no masking.
defaults:
  - default
  - _self_

name: min-entropy
method: min-entropy
