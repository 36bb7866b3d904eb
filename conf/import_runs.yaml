defaults:
  - command
  - _self_

study: null # by default the only study under outputs/
method: ??? # its name, as a level of the factor model
predictions: ??? # a folder of masks or probability maps for each seed
seed: 0 # of the first folder
test_set: null # which of the study's; null: its only one
cache_dir: null # null: the user's cache folder

data:
  root: ??? # the truth of that test set, as train was given it
  images: null
  masks: null
  columns: {id: null, image: null, mask: null, label: null, group: null, split: null, annotator: null}
  ignore: null
  label: null
  skip_bad_files: false
  mask_orientation: null
  lesion_color: null

overlap: stop
squashed: false
predictions_color: null
prediction_orientation: null

hydra:
  help:
    header: |
      Add another method's predicted masks to a study, so that analyze contrasts them with its runs.

        python -m lesion_agreement.import_runs study=outputs/mine method=nnunet 'predictions=[SEED0,SEED1]' data.root=TRUTH
