"""Random views of an image for training, and fixed ones for testing. The caller passes every generator."""
