"""What the predictors of all tasks share."""
