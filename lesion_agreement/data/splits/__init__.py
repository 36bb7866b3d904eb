"""Cases, leaks, parts, folds and selections."""
