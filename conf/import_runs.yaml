defaults:
  - command
  - /keys/files
  - _self_

study: null # by default the only study under outputs/
method: ??? # its name, as a level of the factor model
predictions: ??? # a folder of masks or probability maps for each seed
seed: 0 # of the first folder
test_set: null # which of the study's; null: its only one

data:
  root: ??? # the truth of that test set, as train was given it

overlap: stop
squashed: false
predictions_color: null
prediction_orientation: null

hydra:
  help:
    header: |
      Add another method's predicted masks to a study, so that analyze contrasts them with its runs.

        python -m lesion_agreement.import_runs study=outputs/mine method=nnunet 'predictions=[SEED0,SEED1]' data.root=TRUTH
