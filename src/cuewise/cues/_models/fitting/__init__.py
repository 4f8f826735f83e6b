"""Fitting one observer model to one observer's trials, by maximum likelihood.

`strategies`, `parameters` and `cells` describe the models, their parameters and the data, and `likelihood` joins them.
`search` finds the maximum, `profiles` finds intervals about it, and `fit` runs the whole and scores the result.
"""
