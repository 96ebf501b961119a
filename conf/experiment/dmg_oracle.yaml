# @package _global_
# Appendix F of Mogensen, Malinsky and Hansen (2018): what each step of the oracle learner costs and removes.
defaults:
  - override /data: random_dmg
  - override /method: oracle

replications: 800

method:
  prune_round_trips: false
