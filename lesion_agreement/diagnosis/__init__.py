"""Diagnosis: RECOD Titans' Task 3."""
