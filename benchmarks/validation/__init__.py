"""The tables of the validation pages. `validate.py` runs them."""
