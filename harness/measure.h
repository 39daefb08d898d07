/*
 * The size of a failure's error, by which an expectation tells a known failure from a new one.
 *
 * The size must not depend on the run's seed, but over a few elements it does: the reference may happen to be
 * near 0. So the case is run again on data from fixed seeds, and those errors are pooled. The run's own error
 * counts too in an output that is large enough to average chance out. Its NaNs count in every output.
 */
#ifndef ULPIAN_HARNESS_MEASURE_H
#define ULPIAN_HARNESS_MEASURE_H

#include "harness/trial.h"

/* Measures the tensors that the trial has just judged. An output that finds no memory stays unmeasured. */
ulpian_status ul_measure_own_run(ul_trial *trial, ul_outcome *outcome, ulpian_error *error);

/* Adds the runs on fixed seeds, which overwrite the tensors. Call it after ul_measure_own_run. */
ulpian_status ul_measure_fixed_seeds(ul_trial *trial, ul_outcome *outcome, ulpian_error *error);

#endif
