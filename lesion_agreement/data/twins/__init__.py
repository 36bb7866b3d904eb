"""Synthetic twins: their mark, their provenance, and their way into a training."""
