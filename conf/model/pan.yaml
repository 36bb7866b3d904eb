name: pan
encoder: ${oc.select:encoders.pan,resnet18.tv_in1k}
