defaults:
  - command
  - task: segmentation
  - /keys/files
  - /keys/filters
  - _self_

predictions: ??? # a folder of masks or probability maps, or a pattern such as DIR/{id}_unet.png; for diagnosis, a table
baseline: null # a second one, for a paired comparison
output_dir: null # null: outputs/<the data's name>/evaluation/<the predictions' name>

data:
  root: ??? # the truth: a folder, a manifest or a list of them; images are optional

split: null # train | validation | test | all; null: the data's test split, else validation, else all
ids: null # a file that lists the images to score
overlap: stop # stop | drop | keep, for images whose lesion or patient the model was trained or validated on
by: [] # subgroups beside lesion size: contrast, or columns of the truth's metadata
report: true # false: no report.html, figures or LaTeX tables

squashed: false # true: predictions of another shape show the whole image, stretched
predictions_color: null # white | black: the lesion's colour, where the folder looks inverted
baseline_color: null # the same for the baseline
prediction_orientation: null # stored | displayed, where an EXIF tag leaves it open
seed: 0 # of the intervals and p-values

hydra:
  help:
    header: |
      Score predictions by the ISIC challenge's rules. Writes scores.csv, summary.json and report.html.

        python -m lesion_agreement.evaluate predictions=DIR data.root=TRUTH
        python -m lesion_agreement.evaluate predictions=NEW baseline=OLD data.root=TRUTH
        python -m lesion_agreement.evaluate predictions=DIR data.root=TRUTH split=validation squashed=true
        python -m lesion_agreement.evaluate task=diagnosis predictions=predictions.csv data.root=LABELS.csv
        python -m lesion_agreement.evaluate task=attributes predictions=DIR data.root=TRUTH
