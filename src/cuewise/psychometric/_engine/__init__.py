"""The psychometric function, and two ways to fit it: at its peak, or over its whole posterior."""
