name: patches
encoder: ${encoders.patches}
