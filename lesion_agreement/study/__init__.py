"""A folder of runs, its results table and its statistics. Imports no torch."""
