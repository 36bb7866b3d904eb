name: densenet161
encoder: ${oc.select:encoders.densenet161,densenet161.tv_in1k}
