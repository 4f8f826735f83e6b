"""The psychometric function, and two ways to fit it: by finding its mode, or by integrating its whole posterior."""
