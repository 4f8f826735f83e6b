"""What a fitted classifier can tell: summaries, predictions and model checks."""
