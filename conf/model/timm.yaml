# For diagnosis: any timm classifier. The recipe names one, and model.encoder another.
name: timm
encoder: ${oc.select:encoders.timm,convnext_tiny.fb_in22k_ft_in1k}
