# @package _global_
# Needs the extra `slurm`. A job that is pre-empted or out of time is requeued, and resumes.
defaults:
  - override /hydra/launcher: submitit_slurm
  - _self_

hydra:
  launcher:
    name: lesion_agreement
    timeout_min: 720
    max_num_timeout: 20
    gpus_per_node: 1
    cpus_per_task: 8
    mem_gb: 32
    array_parallelism: 64
    stderr_to_stdout: true
    additional_parameters:
      requeue: true
