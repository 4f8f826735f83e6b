"""From posterior draws to predictions."""
