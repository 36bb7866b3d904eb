# It has no encoder to choose, and no pretrained weights.
name: fusionnet
encoder: null
width: 64
