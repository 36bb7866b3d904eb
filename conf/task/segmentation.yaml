# @package _global_
# Its keys of train are in keys/segmentation.yaml.
task: segmentation
