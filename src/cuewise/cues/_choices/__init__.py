"""From binary choices to reliabilities."""
