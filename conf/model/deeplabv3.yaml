name: deeplabv3
encoder: ${oc.select:encoders.deeplabv3,resnet18.tv_in1k}
