"""Scores derived from stored counts. Imports no torch."""
