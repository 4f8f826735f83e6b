"""The analysis behind `analyze_blocks`."""
