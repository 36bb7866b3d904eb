defaults:
  - command
  - _self_

task: segmentation # segmentation | diagnosis | attributes
predictions: ??? # a folder of masks or probability maps, named after their images
baseline: null # a second folder, for a paired comparison
output_dir: null # null: outputs/<the data's name>/evaluation/<the folder's name>
cache_dir: null # taken as by every command; scoring caches nothing

data:
  root: ??? # the truth: a folder, a manifest or a list of them; images are optional
  min_masks: 1
  skip_bad_files: false # of the truth; a bad prediction is always an error
  label: null
  annotator: null
  tool: null
  skill: null
  mask_orientation: null # stored | displayed, where an EXIF tag leaves it open
  lesion_color: null # white | black, where the true masks look inverted

split: null # train | validation | test | all; null: the data's test split, else validation, else all
ids: null # a file that lists the images to score

squashed: false # true: predictions of another shape show the whole image, stretched
predictions_color: null # white | black: the lesion's colour, where the folder looks inverted
baseline_color: null
prediction_orientation: null # stored | displayed, where an EXIF tag leaves it open
seed: 0 # of the intervals and p-values

hydra:
  help:
    header: |
      Score predictions at the truth's size, by the ISIC challenge's rules. Writes scores.csv and summary.json.

        python -m lesion_agreement.evaluate predictions=DIR data.root=TRUTH
        python -m lesion_agreement.evaluate predictions=NEW baseline=OLD data.root=TRUTH
        python -m lesion_agreement.evaluate predictions=DIR data.root=TRUTH split=validation squashed=true
