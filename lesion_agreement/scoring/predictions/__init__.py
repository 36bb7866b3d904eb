"""Finding and reading the predictions that any tool wrote."""
