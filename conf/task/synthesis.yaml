# @package _global_
# Its keys of train are in keys/synthesis.yaml.
task: synthesis
