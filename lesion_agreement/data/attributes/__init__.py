"""Attribute masks and superpixel maps."""
