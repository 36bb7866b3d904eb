defaults:
  - command
  - data: default
  - _self_

output_dir: null # null: outputs/<the data's name>/export
rounds: null # the output_dir of annotate, with its saved files and drafts; null: its default, if that exists
drafts: true # false: leave out the images that have only an unreviewed draft

data:
  size: 224 # as in annotate, so that no image is decoded again

hydra:
  help:
    header: |
      Write the finished data set: masks/ with one mask for each image, manifest.csv and datasheet.md.

        python -m lesion_agreement.export data.root=PHOTOS              (after annotate)
        python -m lesion_agreement.export data.root=DIR data.decisions=decisions.csv data.corrections=REDRAWN
