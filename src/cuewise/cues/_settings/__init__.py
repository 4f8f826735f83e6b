"""From continuous settings to reliabilities."""
