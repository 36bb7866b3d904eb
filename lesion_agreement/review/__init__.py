"""The page on which masks are reviewed, and the export for redrawing them. `data.decisions` applies both."""
