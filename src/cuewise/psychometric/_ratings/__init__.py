"""Signal detection from ratings: sensitivity, criteria and unequal variance."""
