# What every command shares. Each writes only under its own output_dir, so Hydra keeps no folders or logs.
defaults:
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: .
    subdir: .
  help:
    template: |
      ${hydra.help.header}
      Keys, with their defaults:

      $CONFIG
