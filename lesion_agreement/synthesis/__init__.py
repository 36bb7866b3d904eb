"""Synthetic lesions from semantic maps."""
