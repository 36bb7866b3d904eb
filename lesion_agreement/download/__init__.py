"""Public data sets, fetched into a folder that `data.root` accepts."""
