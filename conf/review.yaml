defaults:
  - command
  - data: default
  - _self_

output_dir: null # null: outputs/<the data's name>/review
queue: null # a table with image_id, worst first, or its folder; null: the audit's worklist, then the rest
skip: 0 # leave out this many from the top of the queue
limit: null # take at most this many
names: false # true: the page or export has the real names. Otherwise all but ISIC ids are codes
blind: false # leave out the scores and who drew each mask
reviewer: null # the name that the page suggests
metadata: null # the columns to filter by; null: none, or with names=true those with a few values that repeat
picture_size: 1024 # the longest side; larger images are reduced

predictions: null # a folder of a network's masks; null: the queue's folder, if predict wrote it
squashed: false
prediction_orientation: null

redraw: null # label_studio | cvat | png: in place of the page, export what data.decisions marks redo

hydra:
  help:
    header: |
      Write review.html, on which a reviewer keeps or drops masks, or asks to have them drawn again.
      It is one file, opens without a server or network, and saves decisions.csv.

        python -m lesion_agreement.review                    (synthetic demo lesions)
        python -m lesion_agreement.review data.root=DIR limit=100 blind=true
        python -m lesion_agreement.review data.root=DIR queue=outputs/NAME/suspects/suspects.csv
        python -m lesion_agreement.review data.root=PHOTOS queue=MASKS/doubt.csv
        python -m lesion_agreement.review data.root=DIR data.decisions=decisions.csv redraw=label_studio
