defaults:
  - command
  - data: default
  - _self_

output_dir: null # null: outputs/<the data's name>/second_opinion
agreement: null # a table with image_id and dice, for images whose other masks you lack
accelerator: auto # auto | cpu | gpu

# As in recipe=probe, so that the two share their features.
model:
  encoder: vit_small_patch14_reg4_dinov2.lvd142m
  pretrained: true
data:
  size: 224

hydra:
  help:
    header: |
      Rank the images with one mask, or none, by how much annotators would disagree on them, and write
      second_opinion.csv. It learns that from your images with several masks, or from a table.

        python -m lesion_agreement.second_opinion 'data.root=[DIR,PHOTOS]'
        python -m lesion_agreement.second_opinion data.root=PHOTOS agreement=known_dice.csv
