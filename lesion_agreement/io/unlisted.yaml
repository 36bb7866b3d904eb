# Our files that no ledger lists. A folder holds a row's files if it has a `marker` with `text` near its start.
# `files` are patterns. `figures` and `tables` are names in those subfolders, and come with a report.html.

# What releases up to 0.2.0 wrote. The list is closed, since newer results are in the ledger.
earlier_releases:
  - command: audit
    marker: agreement.csv
    text: mask_size
    files: agreement.csv pairs.csv worklist.csv problems.csv
    figures: conditionings kappas thresholds habits
    tables: >
      mask_counts training_sets percentiles thresholds pair_percentiles habits
      annotator tool skill annotator_pairs tool_pairs skill_pairs
  - command: audit
    marker: consensus/.predicted.jsonl
    files: consensus/*_segmentation.png consensus/.predicted.jsonl
  - command: analyze
    marker: anova_flat.csv
    text: eta_squared
    files: results.csv anova.csv anova_flat.csv contrasts.csv ceiling.csv
    figures: >
      contrasts interaction selection conditioning learning_curves residuals ceiling
      classifier[0-9]_scores classifier[0-9]_classes classifier[0-9]_confusion classifier[0-9]_calibration
    tables: >
      contrasts contrasts_by_test means shares anova anova_flat published checks runs settings
      ceiling ceiling_by_annotator parts
      classifier[0-9]_scores classifier[0-9]_classes classifier[0-9]_confusion classifier[0-9]_calibration
  - command: evaluate
    marker: summary.json
    text: format_version
    files: summary.json scores.csv ceiling.csv
  - command: evaluate
    marker: summary.json
    text: '"task": "diagnosis"'
    figures: >
      scores classes confusion calibration
      baseline_scores baseline_classes baseline_confusion baseline_calibration
    tables: >
      scores classes confusion calibration comparison
      baseline_scores baseline_classes baseline_confusion baseline_calibration
  - command: ensemble
    marker: ensemble.json
    text: format_version
    files: ensemble.json stacker.json predictions.csv scores.csv
    figures: test_*_scores test_*_classes test_*_confusion test_*_calibration
    tables: test_*_scores test_*_classes test_*_confusion test_*_calibration members
  - command: suspects
    marker: suspects.csv
    text: mask_digest
    files: suspects.csv
  - command: synthesize
    marker: .twins
    files: manifest.csv provenance.npz sheet.jpg images/*_synthetic.png masks/*_synthetic_segmentation.png
  - command: download
    marker: multi.csv
    text: id,image,mask,annotator,tool,skill
    files: multi.csv test.csv manifest.csv

# These need no ledger: a run is named by its settings, and a download only adds what is missing.
never_listed:
  - command: train
    marker: run.json
    text: format_version
    files: >
      run.json config.yaml best.ckpt last.ckpt split.csv metrics.csv counts.csv pairs.csv predictions.csv
      distances.csv calibration.csv samples.jpg samples/epoch-*.jpg
      examples/*-best.jpg examples/*-median.jpg examples/*-worst.jpg examples/*.npz tensorboard lightning_logs
  - command: train
    marker: runs/*/run.json
    text: format_version
    files: runs/*/run.json commands launcher_logs test_images.csv
  - command: train
    marker: planned/*-seed*-????????
    files: planned/*-seed*-???????? commands launcher_logs test_images.csv
  - command: download
    marker: .download
    files: >
      TERMS_*.md seg_metadata.csv img_metadata.csv images/ISIC_*.jpg masks/ISIC_*.png
      *_isic_titans_*.txt test_dermofit.txt test_ph2.txt ISIC2018_Task3_Training_LesionGroupings.csv
      IS[IB][CI]*/IS[IB][CI]* IS[IB][CI]*/LICENSE.txt IS[IB][CI]*/ATTRIBUTION.txt
