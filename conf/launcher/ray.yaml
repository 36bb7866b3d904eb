# @package _global_
# Needs the extra `ray`. It joins the cluster that RAY_ADDRESS or `ray start` names, else starts a local one.
defaults:
  - override /hydra/launcher: ray
  - _self_

hydra:
  launcher:
    ray:
      init:
        address: null
        object_store_memory: null # the plugin's own default cannot join a running cluster
      remote:
        num_gpus: 1 # 0.25 puts four trainings on one GPU
        num_cpus: 4
        max_calls: 1 # a fresh process for each training gives its memory back
        max_retries: 3 # after a lost worker or machine; the run resumes
