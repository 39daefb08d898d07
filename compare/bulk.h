/* Faults that show in many errors together, though each is within its bound. Both make an output imprecise.
 */
#ifndef ULPIAN_COMPARE_BULK_H
#define ULPIAN_COMPARE_BULK_H

#include "compare/passes.h"

/* Rounding to nearest has no direction, so over many independent sums a lean toward zero shows truncation. */
ulpian_status ul_test_bias(const ul_evaluation *e, ulpian_result *result, ulpian_error *error);

/* The rms of many independent errors of d is known far more sharply than the largest one. */
ulpian_status ul_test_noise(const ul_evaluation *e, ulpian_result *result, ulpian_error *error);

#endif
