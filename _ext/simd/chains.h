/* The sampler moves this many Markov chains together, so that each pass over a model's data serves them all. Four fill
 * an AVX2 vector of doubles, and are what convergence checks ask for.
 *
 * Most arrays therefore have the chain as their last axis: in one that is [entry][chain], NumPy's a[j, c] is a[j *
 * CHAINS + c]. CHAINS is the same on every processor, whereas LANES, in vector.h, is a vector's own width. */
#pragma once

enum { CHAINS = 4 };
