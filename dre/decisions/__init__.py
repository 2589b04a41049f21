"""From weights to decisions: scores, training and prediction intervals."""
