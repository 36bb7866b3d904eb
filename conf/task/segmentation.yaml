# @package _global_
task: segmentation
