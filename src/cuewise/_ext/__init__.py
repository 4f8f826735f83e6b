"""Compiled kernels, built from the top-level _ext folder."""
