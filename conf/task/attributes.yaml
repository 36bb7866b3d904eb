# @package _global_
# Its keys of train are in keys/attributes.yaml.
task: attributes
