# @package _global_
# Which of a data set's masks and labels count.
data:
  min_masks: 1 # leave out images with fewer masks, but not from a test set
  annotator: null # take only this person's masks, or these people's; train still tests against all
  tool: null # likewise by tool
  skill: null # likewise by skill
  label_map: null # a table with the columns diagnosis and class
  decisions: null # one or more tables of keep, drop and redo, as review saves them
  corrections: null # redrawn masks: an annotation tool's export, a folder of masks, or a list of them
  conflicts: stop # stop | last: the last file settles what reviewers, or two corrections, differ on
