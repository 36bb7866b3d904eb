# @package _global_
# Its keys of train are in keys/diagnosis.yaml.
task: diagnosis
