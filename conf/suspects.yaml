defaults:
  - train
  - _self_

folds: 5

hydra:
  mode: RUN
  help:
    header: |
      Estimate how well other annotators would agree with each mask, and write suspects.csv, worst first.
      It trains a network for each fold, with the keys of train. Repeating a command resumes it.

        python -m lesion_agreement.suspects                    (synthetic demo lesions)
        python -m lesion_agreement.suspects data.root=DIR recipe=probe
        python -m lesion_agreement.train data.root=DIR training_set=predicted selection.table=FILE

      output_dir is by default outputs/<the data's name>/suspects.
