"""The scores of every task, for `train`, `evaluate` and `import_runs` alike. Imports no torch."""
