name: segformer
encoder: ${oc.select:encoders.segformer,resnet18.tv_in1k}
