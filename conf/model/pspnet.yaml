name: pspnet
encoder: ${oc.select:encoders.pspnet,resnet18.tv_in1k}
