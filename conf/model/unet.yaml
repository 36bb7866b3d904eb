name: unet
encoder: ${oc.select:encoders.unet,vgg16.tv_in1k}
