name: linknet
encoder: ${oc.select:encoders.linknet,resnet18.tv_in1k}
