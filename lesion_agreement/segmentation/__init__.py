"""Lesion segmentation: batches, networks, losses, training and scoring."""
