# @package _global_
cache_dir: null # null: the user's cache folder

data:
  root: null # a folder, a manifest or a list of them; null: synthetic demo lesions
  images: null # a pattern from the root, such as {group}/{id}.jpg; null: the built-in layouts
  masks: null # such as masks/{annotator}/{id}.png; further fields: split, label, part
  columns: {id: null, image: null, mask: null, label: null, group: null, split: null, annotator: null}
  ignore: null # files, folders and columns to pass over
  extra: null # further roots, for training only
  size: 256 # what the network sees
  mask_size: 256 # the size at which masks are compared, conditioned and scored

  min_masks: 1
  skip_bad_files: false
  label: null
  annotator: null
  tool: null
  skill: null
  mask_orientation: null # stored | displayed, where an EXIF tag leaves it open
  lesion_color: null # white | black, where a set of masks looks inverted
  label_map: null # a table with the columns diagnosis and class
  classes: null # a list, or isic2018; null: as the labels say

  decisions: null # one or more tables of keep, drop and redo, as review saves them
  corrections: null # redrawn masks: an annotation tool's export, a folder of masks, or a list of them
  conflicts: stop # stop | last: the last file settles what reviewers, or two corrections, differ on

  split_seed: 0
  fold: 0 # another validation part, with the same test images; see also cross_validation
  val_fraction: 0.2
  test_fraction: 0.2 # the holdout, made when there is no test set
  always_hold_out: false
  overlap: stop # stop | drop_from_training | drop_from_test | keep
