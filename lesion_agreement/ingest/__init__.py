"""Turns folders, tables and exports into one manifest, by the rules that docs/data.md states."""
