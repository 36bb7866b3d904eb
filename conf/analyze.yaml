defaults:
  - command
  - _self_

study: null       # a folder of runs; by default the only study under outputs/
results: null     # instead of a study: a CSV table with a row per run, test set and test conditioning
outcome: null     # the score to analyse; by default the one that the runs record, else jaccard
factors: []       # with results: further columns that describe a training
output_dir: null  # by default the study's folder, or outputs/analysis/<name of the table>

hydra:
  help:
    header: |
      Test what helped in a study: contrasts, a split-plot ANOVA and a report.

        python -m lesion_agreement.analyze
        python -m lesion_agreement.analyze study=outputs/demo outcome=dice
        python -m lesion_agreement.analyze results=scores.csv factors=[lr] output_dir=analysis

      Outcomes: jaccard, best_jaccard, thresholded_jaccard, dice, soft_pooled_jaccard.
