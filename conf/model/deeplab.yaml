name: deeplab
encoder: ${oc.select:encoders.deeplab,resnet50.tv_in1k}
