"""Other packages, doing the same work."""
