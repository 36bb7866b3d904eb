# @package _global_
# Where a data set's files are, and how they are read.
cache_dir: null # null: the user's cache folder, such as ~/.cache/lesion_agreement

data:
  root: null # a folder, a manifest, a list of files, an export, or several of these; null: synthetic demo lesions
  images: null # a pattern from the root, such as {group}/{id}.jpg; null: the built-in layouts
  masks: null # such as masks/{annotator}/{id}.png; further fields: tool, skill, split, label, part, attribute
  columns: {id: null, image: null, mask: null, label: null, group: null, split: null, annotator: null} # the column of each role; null: by its name; group=none: nothing names a patient
  ignore: null # files, folders and columns to pass over: a name or a path's end, with * for any text
  unrelated: null # roots, named as for ignore, whose patients and lesions are others than those of equal name elsewhere
  label: null # the label, or labels, of an export's shapes that mean lesion
  classes: null # a list, or isic2018; null: as the labels say
  skip_bad_files: false # leave out bad files and list them, where the command would stop
  mask_orientation: null # stored | displayed, where an EXIF tag leaves it open
  lesion_color: null # white | black, where a set of masks looks inverted
