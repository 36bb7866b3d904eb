# @package _global_
cache_dir: null # null: the user's cache folder, such as ~/.cache/lesion_agreement

data:
  root: null # a folder, a manifest, a list of files, an export, or several of these; null: synthetic demo lesions
  images: null # a pattern from the root, such as {group}/{id}.jpg; null: the built-in layouts
  masks: null # such as masks/{annotator}/{id}.png; further fields: tool, skill, split, label, part, attribute
  columns: {id: null, image: null, mask: null, label: null, group: null, split: null, annotator: null} # the column of each role; null: by its name; group=none: nothing names a patient
  ignore: null # files, folders and columns to pass over: a name or a path's end, with * for any text
  unrelated: null # roots, named as for ignore, whose patients and lesions are others than those of equal name elsewhere
  extra: null # further roots, for training only
  size: 256 # the side at which the network sees an image, from 32 to 4096
  mask_size: 256 # the side at which masks are compared, conditioned and scored, from 16 to 4096

  min_masks: 1 # leave out images with fewer masks, but not from a test set
  skip_bad_files: false # leave out bad files and list them, where the command would stop
  label: null # the label, or labels, of an export's shapes that mean lesion
  annotator: null # take only this person's masks, or these people's; train still tests against all
  tool: null # likewise by tool
  skill: null # likewise by skill
  mask_orientation: null # stored | displayed, where an EXIF tag leaves it open
  lesion_color: null # white | black, where a set of masks looks inverted
  label_map: null # a table with the columns diagnosis and class
  classes: null # a list, or isic2018; null: as the labels say

  decisions: null # one or more tables of keep, drop and redo, as review saves them
  corrections: null # redrawn masks: an annotation tool's export, a folder of masks, or a list of them
  conflicts: stop # stop | last: the last file settles what reviewers, or two corrections, differ on

  split_seed: 0 # with the images' ids, it decides the split
  fold: 0 # another validation part, with the same test images; see also cross_validation
  val_fraction: 0.2 # of what the holdout leaves; it chooses the epoch, thresholds and calibration
  test_fraction: 0.2 # the holdout, made when there is no test set
  always_hold_out: false # make the holdout even beside a test set
  overlap: stop # for a case on both sides of a given split: stop | drop_from_training | drop_from_test | keep
