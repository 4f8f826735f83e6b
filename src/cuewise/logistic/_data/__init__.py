"""From a user's X and y to features, groups and unique rows."""
