"""A run: its settings, its name, its folder and its lock. Imports no torch."""
