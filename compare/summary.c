/* From tallies to results. */
#include "compare/summary.h"

#include <stdio.h>

const char *ulpian_verdict_name(ulpian_verdict verdict) {
    static const char *const NAMES[ULPIAN_VERDICTS] = {
        "pass", "imprecise", "wrong", "error", "crash", "timeout", "unsupported", "skipped", "inconclusive"};
    return (unsigned)verdict < ULPIAN_VERDICTS ? NAMES[verdict] : "unknown";
}

static double share(double part, double whole) {
    return part == 0 ? 0 : part / whole;
}

ulpian_output_result ul_summarise(const ulpian_tensor *tensor, const ul_tally *tally) {
    const int64_t elements = ulpian_tensor_elements(tensor);
    ulpian_output_result result = {
        .verdict = tally->failed ? ULPIAN_WRONG : ULPIAN_PASS,
        .elements = elements,
        .failed = tally->failed,
        .unjudged = tally->unjudged,
        .rounded = elements - tally->inexact,
        .zeros = elements - tally->nonzero,
        .ratio = tally->ratio,
        .got = tally->got,
        .expected = tally->expected,
        .bound = tally->bound,
        .bias = ul_finite_or_zero(share(tally->bias, tally->allowed)),
        .looseness = share(tally->allowed, tally->magnitude),
        .nrms = sqrt(share(tally->error_squares, tally->squares)),
    };
    if (tally->ratio > 0) ulpian_tensor_index(tensor, tally->offset, result.index);
    /* With no magnitude there is no finite reference but 0. A failure is evidence whatever the data. */
    result.vacuous = !tally->failed && (tally->magnitude == 0 || result.zeros > elements - elements / 10 ||
                                        result.unjudged > elements / 2 || result.looseness >= 0.5);
    return result;
}

static int severity(ulpian_verdict verdict) {
    return verdict == ULPIAN_INCONCLUSIVE ? 1 : 2 * (int)verdict;
}

void ul_conclude(ulpian_result *result) {
    result->verdict = ULPIAN_PASS;
    result->vacuous = true;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!(result->judged & ULPIAN_BIT(role))) continue;
        if (severity(result->outputs[role].verdict) > severity(result->verdict))
            result->verdict = result->outputs[role].verdict;
        result->vacuous &= result->outputs[role].vacuous;
    }
}

static const char *what_would_decide(const ulpian_contract *contract, const ulpian_output_result *output) {
    if (output->unjudged) return "data that keeps the arithmetic in range and the variance above 0";
    if (ul_size(contract->arithmetic) == 2 || contract->inputs != ULPIAN_INPUTS_EXACT ||
        contract->intermediate != ULPIAN_NONE || contract->variance != ULPIAN_VARIANCE_STABLE)
        return "a stricter contract, shorter sums, or data with a smaller mean";
    return "shorter sums, a declared chain, or data with a smaller mean and further from underflow";
}

static ulpian_status explain_doubt(const ulpian_result *result, ulpian_role role, ulpian_error *error) {
    const ulpian_output_result *output = &result->outputs[role];
    char distance[96] = "some are NaN or infinite, or not 0 where every term is";
    if (isfinite(output->farthest))
        snprintf(distance, sizeof distance, "they are off by %.2g%% of the signal in rms and %.3g%% at worst",
                 100 * output->nrms, 100 * output->farthest);
    char reason[128] = "all elements are within their bounds";
    if (output->unjudged)
        snprintf(reason, sizeof reason,
                 "%s arithmetic may overflow or divide by zero in %lld of %lld elements",
                 ulpian_dtype_name(result->contract.arithmetic), (long long)output->unjudged,
                 (long long)output->elements);
    return ulpian_fail(error, ULPIAN_UNSUPPORTED, "%s is inconclusive: %s, %s %s. To decide it, try %s",
                       ulpian_role_name(role), reason, output->unjudged ? "and" : "but", distance,
                       what_would_decide(&result->contract, output));
}

ulpian_status ulpian_require_judged(const ulpian_result *result, ulpian_error *error) {
    if (!result) return ulpian_fail(error, ULPIAN_INVALID, "the result is NULL");
    for (ulpian_role role = 0; role < ULPIAN_ROLES && result->verdict == ULPIAN_INCONCLUSIVE; role++)
        if (result->outputs[role].verdict == ULPIAN_INCONCLUSIVE) return explain_doubt(result, role, error);
    return ULPIAN_OK;
}
