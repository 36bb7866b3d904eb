defaults:
  - command
  - _self_

study: ???        # a folder of runs of task=diagnosis
method: mean      # mean | best (the mean of the k best) | stack (XGBoost)
where: {}         # +where.KEY=VALUE takes the runs with this setting: a value, a list, null or any
k: null           # of best; null: half of the runs, at most 8
fit_on: holdout   # the test set that chooses the best, or fits the stacker
seed: 0           # of the folds, the stacker and the intervals
output_dir: null  # by default <study>/ensembles/<method and filters>

hydra:
  help:
    header: |
      Combine the classifiers of a study from their stored predictions. No network runs.

        python -m lesion_agreement.ensemble study=outputs/recod_task3 +where.data.extra=null
        python -m lesion_agreement.ensemble study=outputs/recod_task3 method=best k=8 +where.data.synthetic=any
        python -m lesion_agreement.ensemble study=outputs/recod_task3 method=stack
