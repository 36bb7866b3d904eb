defaults:
  - command
  - /keys/files
  - /keys/filters
  - _self_

checkpoint: ??? # a generator's best.ckpt or run; or a study of folds or a list, for a folder of twins each
part: training # training: under the generator's own split keys | all: for a generator of other data
output_dir: null # null: outputs/twins/<the run's name>
accelerator: auto # auto | cpu | gpu

data:
  root: null # images with lesion masks, drawn or predicted; null: synthetic demo lesions
  extra: null

hydra:
  help:
    header: |
      Draw a synthetic twin of each training image from its masks. Writes the images, marked as synthetic,
      and manifest.csv. To train on them: python -m lesion_agreement.train task=diagnosis data.synthetic=DIR

        python -m lesion_agreement.synthesize checkpoint=outputs/generator data.root=DIR output_dir=twins
        python -m lesion_agreement.synthesize checkpoint=best.ckpt 'data.root=[IMAGES,PREDICTED_MASKS]' part=all
