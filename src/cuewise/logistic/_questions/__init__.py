"""What a paper asks of a fitted regression: probabilities, their differences, thresholds, checks and a report."""
