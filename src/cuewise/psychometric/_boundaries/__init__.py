"""Curves of ordered responses: several boundaries along one stimulus, or a window that rises and falls."""
