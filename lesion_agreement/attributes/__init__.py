"""Dermoscopic attributes: RECOD Titans' Task 2."""
