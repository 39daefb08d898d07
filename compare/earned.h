/* Some bounds must be wide, and some elements have none. A far-off output must not pass there. */
#ifndef ULPIAN_COMPARE_EARNED_H
#define ULPIAN_COMPARE_EARNED_H

#include "compare/passes.h"

/*
 * Makes each passing output inconclusive that is far from the reference. `wide` has the outputs in which
 * UL_BOUND_IF_NARROW left any element unjudged.
 */
ulpian_status ul_test_distance(const ul_evaluation *e, const ul_tally *tallies, uint32_t wide,
                               ulpian_result *result, ulpian_error *error);

#endif
