name: fpn
encoder: ${oc.select:encoders.fpn,resnet18.tv_in1k}
