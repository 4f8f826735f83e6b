"""The mode, warm-up, chains, diagnostics and leave-one-out, for any density."""
