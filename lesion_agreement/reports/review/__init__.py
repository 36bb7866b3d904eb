"""The page on which masks are reviewed. Its HTML, CSS and JavaScript are in `templates/review/`."""
