# @package _global_
# Appendix I of Gao and Aragam (2021): 3,600 data sets, in 120 jobs for each method.

replications: 30

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: default,authors
      data.graph: tree,er,sf
      data.model: mod,add
      data.d: 10,20,30,40,50
      data.n: 1000,2000,3000,4000
