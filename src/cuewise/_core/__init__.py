"""What every part shares: errors, option checks, seeds, threads, progress and stored formats."""
