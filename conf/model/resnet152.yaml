name: resnet152
encoder: ${oc.select:encoders.resnet152,resnet152.tv_in1k}
