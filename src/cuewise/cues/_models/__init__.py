"""Rival observers of two cues, fitted to each person's trials and compared."""
