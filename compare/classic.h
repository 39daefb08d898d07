#ifndef ULPIAN_COMPARE_CLASSIC_H
#define ULPIAN_COMPARE_CLASSIC_H

#include <ulpian/check.h>

/* Fills `result->outputs` under the classic rule of `options`. On the CPU, `maps` may take the grades by
 * role. */
ulpian_status ul_check_classic(const ulpian_problem *problem, const ulpian_options *options,
                               uint8_t *const *maps, ulpian_result *result, ulpian_error *error);

#endif
