"""Each layout is a function from what is on disk to rows of the manifest."""
