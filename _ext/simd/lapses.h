/* Lapses and guesses. With F the attentive observer's probability of a response, the response has the probability
 *
 *     P = floor + scale · F,    where floor = base + rate · lapse    and    scale = span · (1 − lapse).
 *
 * `_core/lapses.py` gives base, rate and span for each task. With two responses and no guessing they are 0, ½ and 1.
 * These are macros so that they serve scalars and vectors alike, in the regression and the psychometric curves. */
#pragma once

#define LAPSE_FLOOR(base, rate, lapse) ((base) + (rate) * (lapse))
#define LAPSE_SCALE(span, lapse) ((span) * (1 - (lapse)))
#define WITH_LAPSES(floor, scale, f) ((floor) + (scale) * (f))
#define BY_LAPSE(rate, span, f) ((rate) - (span) * (f)) /* dP / d lapse */
