# @package _global_
# What training_set=best keeps, in train and in the counts of audit.
selection:
  by: kappa # kappa | dice | hd95 | assd: the mean over an image's pairs of unconditioned masks, on the square of data.mask_size; it also orders audit's worklist
  threshold: 0.5 # best keeps the images whose agreement is above this; of a distance, below it
  keep_fraction: null # best keeps this share of the images of known agreement instead
  ids: null # best keeps those that this file, or list of files, names instead
  among: null # the list that ids chooses from, also among images with one mask; the others stay
  agreement: null # a table with image_id and the column that by names, for images whose other masks you lack
