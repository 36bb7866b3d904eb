"""Decoded and derived arrays, made once and shared by all runs."""
