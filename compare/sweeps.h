#ifndef ULPIAN_COMPARE_SWEEPS_H
#define ULPIAN_COMPARE_SWEEPS_H

#include "compare/engines.h"

/* Validates two tensors of one shape and compares them element by element. `map` is as in ulpian_options, and
 * must be NULL on a GPU. */
ulpian_status ul_sweep_compare(const ul_place *place, const ulpian_tensor *got, const ulpian_tensor *expected,
                               ul_tolerance tolerance, uint8_t *map, ul_tally *tally, ulpian_error *error);

#endif
