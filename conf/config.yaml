defaults:
  - Job
  - _self_
  - data: synthetic
  - method: default
  - experiment: null
  - override hydra/job_logging: stdout

seed: 0
replications: 1  # data sets in one job
metric: null     # the column whose mean the job returns to a sweeper; null is the first, usually shd
device: auto
threads: null    # CPU threads for one job; null shares the cores among the jobs that run at once

hydra:
  job:
    name: torchtam
  # A job's config is saved with its result, so it needs no numbered folder.
  output_subdir: null
  sweep:
    subdir: .
  callbacks:
    preflight:
      _target_: torchtam.experiments.preflight.Preflight
  help:
    header: |
      torchtam run [-m] OVERRIDES...

      Run an experiment, or with -m a sweep. Collect a sweep with `torchtam report DIR`.

        torchtam run -m method=default,authors data.n=1000,4000 replications=10 hydra.sweep.dir=sweep
