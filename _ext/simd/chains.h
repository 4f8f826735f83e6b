/* The sampler moves this many chains together, so that each pass over a model's data serves them all. Four fill an
 * AVX2 vector of doubles, and are what convergence checks ask for. LANES, in vector.h, is a vector's own width. */
#pragma once

enum { CHAINS = 4 };
