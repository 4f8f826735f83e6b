"""Simulated observers, and the power of an experiment.

`population` says how observers respond, and `simulators` turns that into tables of trials. `study` simulates and
analyses whole experiments, `batch` does so faster in the commonest case, and `analysis` runs either over the designs.
"""
