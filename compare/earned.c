/*
 * An element's signal is the larger of its reference and the root of the summed squares of its terms. An
 * output is far off if, beyond output rounding, it errs by 1% of that in rms or by a tenth in one element.
 * Measuring this takes another evaluation, which narrow bounds make needless.
 */
#include "compare/earned.h"

#include "compare/drift.h"
#include "core/text.h"

static const double MOST_RMS = UL_FAR_OFF / 10;

static bool may_be_far(const ul_evaluation *e, ulpian_role role, const ul_tally *tally, int64_t elements) {
    const ulpian_dtype dtype = e->problem->desc.t[role].dtype;
    /* Near the end of f64's range, output rounding is taken as coarser than it is. */
    if (dtype == ULPIAN_F64 && tally->nonzero > 0 && tally->magnitude < 0x1p-900 * (double)elements)
        return true;
    if (tally->inexact == 0) return false;
    /* These bounds are far wider for sums that cancel than for the others beside them. */
    for (int kind = 0; kind < UL_SUM_KINDS; kind++)
        if (e->assumed.widening[kind].drift == UL_INFINITY ||
            e->assumed.widening[kind].stretch > UL_MOST_TREND)
            return true;
    /* The errors add up to no more than this. An rms of 1% needs them to reach a tenth of that on average. */
    const double bounds = tally->allowed - ul_roundoff(dtype) / 2 * tally->magnitude;
    return !(ul_max(tally->ratio, UL_LEAST_RATIO) * bounds <= MOST_RMS / 10 * tally->magnitude);
}

ulpian_status ul_test_distance(const ul_evaluation *e, const ul_tally *tallies, uint32_t wide,
                               ulpian_result *result, ulpian_error *error) {
    uint32_t doubtful = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_output_result *output = &result->outputs[role];
        if (!(result->judged & ULPIAN_BIT(role)) || output->verdict != ULPIAN_PASS) continue;
        if (wide & ULPIAN_BIT(role) || may_be_far(e, role, &tallies[role], output->elements))
            doubtful |= ULPIAN_BIT(role);
    }
    if (!doubtful) return ULPIAN_OK;

    ul_evaluation against_signal = *e;
    against_signal.assumed.measure = UL_SIGNAL;
    against_signal.maps = NULL;
    ul_tally far[ULPIAN_ROLES];
    UL_TRY(ul_evaluate(&against_signal, far, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        ulpian_output_result *output = &result->outputs[role];
        const double rms = UL_FAR_OFF * sqrt(far[role].error_squares / (double)output->elements);
        if (!(doubtful & ULPIAN_BIT(role)) || !(far[role].failed || rms >= MOST_RMS)) continue;
        output->verdict = ULPIAN_INCONCLUSIVE;
        output->nrms = rms;
        output->farthest = (float)(UL_FAR_OFF * far[role].ratio);
    }
    return ULPIAN_OK;
}
