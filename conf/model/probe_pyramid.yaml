name: probe_pyramid
encoder: vit_small_patch14_reg4_dinov2.lvd142m
