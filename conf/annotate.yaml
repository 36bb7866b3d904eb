defaults:
  - train
  - override recipe: probe
  - _self_

output_dir: null # null: outputs/<the data's name>/annotate, whose folder saved/ takes the saved files
first: 20 # so many masks are drawn before any is drafted
limit: 100 # a page starts with so many of the least trusted drafts, but no more than there are finished masks
sample: 60 # and goes on with a random sample of the others
tolerance: 0.1 # export is advised once the interval puts the share of poor drafts at or below this
names: false # true: the page has the real names. Otherwise all but ISIC ids are codes
reviewer: null # the name that the page suggests
picture_size: 1024 # the longest side; larger images are reduced
calibrate: false # the drafting network has no validation images to calibrate on

hydra:
  mode: RUN
  help:
    header: |
      Finish a data set in rounds. Each takes in what reviewers saved, learns from it with the keys of train,
      drafts the other masks, writes the next review.html, and says what to do next.

        python -m lesion_agreement.annotate data.root=PHOTOS
        python -m lesion_agreement.annotate 'data.root=[DIR,PHOTOS]' limit=40 output_dir=outputs/clinic
