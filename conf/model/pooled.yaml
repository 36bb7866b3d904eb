name: pooled
encoder: ${encoders.pooled}
