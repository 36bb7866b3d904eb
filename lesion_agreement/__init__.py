"""Annotator agreement, mask conditioning and factorial studies for skin lesion segmentation."""
