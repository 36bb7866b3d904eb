name: upernet
encoder: ${oc.select:encoders.upernet,resnet18.tv_in1k}
