"""A fitted regression as a report, through the frame that the analyses share."""
