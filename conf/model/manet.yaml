name: manet
encoder: ${oc.select:encoders.manet,resnet18.tv_in1k}
