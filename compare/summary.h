#ifndef ULPIAN_COMPARE_SUMMARY_H
#define ULPIAN_COMPARE_SUMMARY_H

#include "core/judge.h"

/* Any failing element makes the verdict ULPIAN_WRONG here; a caller that knows better may soften it. */
ulpian_output_result ul_summarise(const ulpian_tensor *tensor, const ul_tally *tally);

/* Sets the verdict and `vacuous` of the whole from those of the outputs. */
void ul_conclude(ulpian_result *result);

static inline bool ul_is_failure(ulpian_verdict verdict) {
    return verdict != ULPIAN_PASS && verdict != ULPIAN_INCONCLUSIVE;
}

#endif
