/* Lapses and guesses, for scalars and vectors alike. With F the attentive observer's probability of a response,
 * P = base + rate · lapse + span · (1 − lapse) · F. `_core/lapses.py` gives base, rate and span for each task. */
#pragma once

#define LAPSE_FLOOR(base, rate, lapse) ((base) + (rate) * (lapse))
#define LAPSE_SCALE(span, lapse) ((span) * (1 - (lapse)))
#define WITH_LAPSES(floor, scale, f) ((floor) + (scale) * (f))
#define BY_LAPSE(rate, span, f) ((rate) - (span) * (f)) /* dP / d lapse */
