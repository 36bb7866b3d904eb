defaults:
  - command
  - data: default
  - /keys/selection
  - _self_

output_dir: null # null: outputs/<the data's name>/audit
conditionings: [none, opening, convex_hull] # the agreement is measured under each; none is always included
consensus: null # majority, soft or staple: also write consensus/<id>_segmentation.png
report: true # false: only the main CSV files, which is faster for a small data set
gallery: 12 # how many of the worst disagreements are shown

test_sets: {} # those of your study, so that the report counts the training sets as train would

hydra:
  help:
    header: |
      Measure how well the annotators agree. Writes report.html, agreement.csv and worklist.csv.

        python -m lesion_agreement.audit                    (synthetic demo lesions)
        python -m lesion_agreement.audit data.root=DIR selection.threshold=0.7
        python -m lesion_agreement.audit data.root=DIR consensus=staple
        python -m lesion_agreement.audit data.root=masks.csv 'conditionings=[none,closing,bounding_box]'
