"""The tables of the performance page. `bench.py` runs them."""
