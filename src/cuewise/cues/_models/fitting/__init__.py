"""Fitting one observer model to one observer's trials, by maximum likelihood.

`strategies`, `parameters` and `cells` describe the built-in models, their parameters and the data, and `cue_likelihood`
joins them. `own_likelihood` does the same for a user's function. `search` finds the maximum, `nuisances` adds the
parameters that the data call for, `profiles` finds intervals, and `fit` runs the whole and scores the result.
"""
