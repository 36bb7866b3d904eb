"""What `evaluate` does for each task: choose the truth, score the predictions and summarise them."""
