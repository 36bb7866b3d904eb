name: deeplabv3plus
encoder: ${oc.select:encoders.deeplabv3plus,resnet18.tv_in1k}
