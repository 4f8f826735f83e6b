"""Links, likelihoods, and the posterior densities that the samplers take."""
