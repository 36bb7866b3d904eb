name: inception_v4
encoder: ${oc.select:encoders.inception_v4,inception_v4.tf_in1k}
