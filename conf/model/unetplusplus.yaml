name: unetplusplus
encoder: ${oc.select:encoders.unetplusplus,resnet18.tv_in1k}
