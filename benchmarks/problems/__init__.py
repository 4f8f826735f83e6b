"""The simulated problems that benchmarks and tests share."""
