# @package _global_
defaults:
  - _self_
  - /model: pooled

outcome: pooled_jaccard

min_superpixels: null # a mask with fewer superpixels is erased; null: chosen on the validation images

data:
  superpixels: 1000 # the archive's count, for which <id>_superpixels.png is read; any other is computed
  batch_size: ${oc.select:batch_sizes.${model.name},8} # images or patches

model:
  probe: false # a small head on the frozen encoder stands in for the model, as in recipe=probe
  views: 2 # of each training image, whose features a probe keeps in the cache
  patch_size: 128 # of model=patches, in pixels of the full-size image
