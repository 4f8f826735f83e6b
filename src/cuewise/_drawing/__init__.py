"""What all figures share. Only code that is about to draw imports this, since it needs Matplotlib."""
