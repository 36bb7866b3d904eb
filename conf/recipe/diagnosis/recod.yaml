# @package _global_
# The paper of this task is RECOD Titans'.
defaults:
  - paper
