# @package _global_
defaults:
  - _self_
  - /model: pooled

outcome: pooled_jaccard

thresholds: half # of each attribute's probability: half | validation: chosen on the validation images
min_superpixels: null # a mask with fewer is erased; null: 0 with chosen thresholds, else chosen itself
calibrate: null # for predict's verdicts; null: each new run; true: finished runs too

loss: # of model=pooled
  jaccard_weight: 1.0 # of 1 - soft pooled Jaccard, beside cross-entropy
  rare_weight: 0.0 # 0 to 1: an attribute's presence counts as its rarity to this power

data:
  superpixels: ${oc.select:superpixel_counts.${model.name},1000} # how many; 0: a grid of 64x64 cells; 1000 reads <id>_superpixels.png
  batch_size: ${oc.select:batch_sizes.${model.name},8} # images or patches

model:
  max_stride: null # of model=pooled: the encoder's coarser stages are left off
  patch_size: 128 # of model=patches, in pixels of the full-size image
