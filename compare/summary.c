/* From tallies to results. */
#include "compare/summary.h"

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
    if (result.unjudged && result.unjudged == elements) result.verdict = ULPIAN_INCONCLUSIVE;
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

ulpian_status ulpian_require_judged(const ulpian_result *result, ulpian_error *error) {
    if (!result) return ulpian_fail(error, ULPIAN_INVALID, "the result is NULL");
    for (ulpian_role role = 0; role < ULPIAN_ROLES && result->verdict == ULPIAN_INCONCLUSIVE; role++) {
        const ulpian_output_result *output = &result->outputs[role];
        if (output->verdict == ULPIAN_INCONCLUSIVE)
            return ulpian_fail(
                error, ULPIAN_UNSUPPORTED,
                "no element of %s can be judged: %s arithmetic may overflow or divide by zero on this data",
                ulpian_role_name(role), ulpian_dtype_name(result->contract.arithmetic));
    }
    return ULPIAN_OK;
}
