defaults:
  - command
  - _self_

checkpoint: ??? # a generator's best.ckpt or run; or a study of folds or a list, for a folder of twins each
part: training # training: under the generator's own split keys | all: for a generator of other data
output_dir: null # null: outputs/twins/<the run's name>
cache_dir: null # null: the user's cache folder
accelerator: auto # auto | cpu | gpu

data:
  root: null # images with lesion masks, drawn or predicted; null: synthetic demo lesions
  images: null # a pattern from the root, such as {group}/{id}.jpg; null: the built-in layouts
  masks: null # such as masks/{annotator}/{id}.png; further fields: split, label, part
  columns: {id: null, image: null, mask: null, label: null, group: null, split: null, annotator: null}
  ignore: null # files, folders and columns to pass over
  unrelated: null # roots whose patients and lesions are others than those of equal name elsewhere
  extra: null
  min_masks: 1
  skip_bad_files: false
  label: null
  annotator: null
  tool: null
  skill: null
  mask_orientation: null
  lesion_color: null
  label_map: null
  classes: null
  decisions: null
  corrections: null
  conflicts: stop

hydra:
  help:
    header: |
      Draw a synthetic twin of each training image from its masks. Writes the images, marked as synthetic,
      and manifest.csv. To train on them: python -m lesion_agreement.train task=diagnosis data.synthetic=DIR

        python -m lesion_agreement.synthesize checkpoint=outputs/generator data.root=DIR output_dir=twins
        python -m lesion_agreement.synthesize checkpoint=best.ckpt 'data.root=[IMAGES,PREDICTED_MASKS]' part=all
