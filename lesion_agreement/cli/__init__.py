"""The glue between Hydra and the typed functions that do the work."""
