defaults:
  - command
  - _self_

study: null       # a folder of runs; by default the only study under outputs/
results: null     # instead of a study: a CSV table with a row per run, test set and test conditioning
task: null        # which runs to take from a folder that holds several tasks
outcome: null     # the score to analyse, or a list whose first is tested and all tabled; by default the one that the runs record
better: null      # with results: higher or lower, for an outcome whose name does not tell
replicates: null  # seeds, or splits for data.fold and data.split_seed; see docs/methods.md
factors: []       # with results: further columns that describe a training
by: []            # subgroups beside lesion size: contrast, or columns of the test sets' metadata
names: {}         # what to print for a level or a test set, added as +names.LEVEL=TEXT
output_dir: null  # by default the study's folder, or outputs/analysis/<name of the table>

hydra:
  help:
    header: |
      Test what helped in a study: contrasts, a split-plot ANOVA and a report.

        python -m lesion_agreement.analyze
        python -m lesion_agreement.analyze study=outputs/demo outcome=dice 'by=[contrast]'
        python -m lesion_agreement.analyze 'outcome=[dice,hd95]' '+names.soft=Mean mask'
        python -m lesion_agreement.analyze results=scores.csv factors=[lr] output_dir=analysis

      Outcomes:
        segmentation  jaccard, best_jaccard, thresholded_jaccard, dice, soft_pooled_jaccard, surface_dice,
                      soft_dice, matched_jaccard; hd95, assd, calibration_error, brier_score, ged (lower is better)
        diagnosis     balanced_accuracy, accuracy, mean_auc; calibration_error, brier_score (lower is better)
        attributes    pooled_jaccard, pooled_dice
        synthesis     distance (lower is better)
