/* Rounding errors in an unknown order of operations: the tightest contract that the outputs pass. */
#include "compare/diagnosis/search.h"
#include "compare/summary.h"

#include <math.h>

enum { SCREEN_WORK = 1 << 12 };

/* What a relaxation needs in order to be plausible. */
typedef enum { ANY_PROBLEM, NORM_SUMS, CONTRACTION, TOWARD_ZERO, PRODUCTS_TOWARD_ZERO } scope;

typedef struct {
    const char *contract;
    scope scope;
    ulpian_dtype data; /* if set, it applies to that type alone */
    const char *id, *summary;
    bool reversed; /* it applies with each group walked from its end */
} relaxation;

static const relaxation cancellations[] = {
    {"variance=one-pass", NORM_SUMS, ULPIAN_NONE, "one-pass-variance",
     "the variance is taken as E[x^2] - mean^2, which cancels when the mean is far from 0", false},
    {"variance=shifted", NORM_SUMS, ULPIAN_NONE, "one-pass-variance",
     "the variance is taken in one pass around the first element, which cancels when that is far from the "
     "mean",
     false},
    {"variance=shifted", NORM_SUMS, ULPIAN_NONE, "one-pass-variance",
     "the variance is taken in one pass around the last element, which cancels when that is far from the "
     "mean",
     true},
    {0}};

static const relaxation methods[] = {
    {"rounding=truncate", TOWARD_ZERO, ULPIAN_NONE, "truncating-store", "outputs are truncated, not rounded",
     false},
    {"flush=all", ANY_PROBLEM, ULPIAN_NONE, "flushed-subnormals", "subnormal values are flushed to 0", false},
    {"chain=serial", ANY_PROBLEM, ULPIAN_NONE, "serial-sum", "a long sum is added up serially, and so drifts",
     false},
    {"accumulation=matrix-unit", PRODUCTS_TOWARD_ZERO, ULPIAN_NONE, "matrix-unit",
     "the sums truncate, as a matrix unit's do", false},
    {"arithmetic=f32", ANY_PROBLEM, ULPIAN_F64, "narrow-arithmetic", "f64 data is computed in fp32", false},
    {0}};

static const relaxation precisions[] = {
    {"tf32", CONTRACTION, ULPIAN_F32, "narrow-inputs", "the errors are those of TF32 inputs", false},
    {"intermediate=f16", CONTRACTION, ULPIAN_F16, "narrow-accumulator", "partial sums are kept in f16",
     false},
    {"intermediate=bf16", CONTRACTION, ULPIAN_BF16, "narrow-accumulator", "partial sums are kept in bf16",
     false},
    {"arithmetic=f16", ANY_PROBLEM, ULPIAN_F16, "narrow-arithmetic",
     "some step, such as a sum, is rounded to f16", false},
    {"arithmetic=bf16", ANY_PROBLEM, ULPIAN_BF16, "narrow-arithmetic",
     "some step, such as a sum, is rounded to bf16", false},
    {0}};

static bool leans_toward_zero(const ul_search *search, const ul_output *output) {
    int smaller = 0, larger = 0;
    for (int i = 0; i < output->probe_count; i++) {
        const ul_probe *probe = &output->probes[i];
        const double due = fabs(ulpian_round(output->mismatch->dtype, probe->expected));
        smaller += fabs(probe->got)<due, larger += fabs(probe->got)> due;
    }
    const ulpian_output_result *judged = &search->result->outputs[output->role];
    return judged->biased ? judged->bias < 0 : smaller >= 8 + 4 * larger;
}

static bool applies(const ul_search *search, const ul_output *output, const relaxation *r) {
    const unsigned sums = ul_sums_taken(search->problem);
    if (r->data && r->data != ul_data_type(search)) return false;
    switch (r->scope) {
    case NORM_SUMS: return sums & UL_SUM_SQUARES;
    case CONTRACTION: return sums & UL_SUM_PRODUCTS;
    case TOWARD_ZERO: return ul_size(output->mismatch->dtype) == 2 && leans_toward_zero(search, output);
    case PRODUCTS_TOWARD_ZERO: return sums & UL_SUM_PRODUCTS && leans_toward_zero(search, output);
    default: return true;
    }
}

static bool reverse_groups(const ulpian_problem *problem, ulpian_problem *reversed) {
    ulpian_desc desc = problem->desc;
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        ulpian_tensor *t = &desc.t[role];
        for (int i = 0; t->dtype && i < t->rank; i++) {
            const int axis = ul_axis_of_dimension(problem, role, i);
            if (axis < 0 || !(problem->reduced >> axis & 1) || !t->dims[i]) continue;
            t->data = (char *)t->data + (t->dims[i] - 1) * t->strides[i] * ul_size(t->dtype);
            t->strides[i] = -t->strides[i];
        }
    }
    return ulpian_validate(&desc, reversed, NULL) == ULPIAN_OK;
}

static bool passes(const ul_search *search, const ulpian_problem *problem, const relaxation *r,
                   ulpian_result *result) {
    ulpian_problem reversed;
    if (r->reversed && !reverse_groups(problem, &reversed)) return false;
    ulpian_contract contract = search->result->contract;
    ulpian_options options = search->options;
    options.contract = &contract;
    return ulpian_contract_apply(&contract, problem, r->contract, NULL) == ULPIAN_OK &&
           ulpian_check(r->reversed ? &reversed : problem, &options, result, NULL) == ULPIAN_OK &&
           !ul_is_failure(result->verdict);
}

static bool explain(ul_search *search, const ul_output *output, const relaxation *list) {
    ulpian_problem window;
    if (!ul_window(search->problem, output->role, &output->probes[0].at, SCREEN_WORK, &window, NULL))
        return false;
    const relaxation *best = NULL;
    ulpian_output_result tightest = {0};
    bool earned = false;
    for (const relaxation *r = list; r->contract; r++) {
        ulpian_result result;
        if (!applies(search, output, r) || !passes(search, &window, r, &result) ||
            !passes(search, search->problem, r, &result))
            continue;
        const ulpian_output_result *judged = &result.outputs[output->role];
        /* A bound as large as the signal passes any fault. Cancellation alone is known by getting there. */
        const ulpian_output_result *strict = &search->result->outputs[output->role];
        if (r->scope != NORM_SUMS &&
            (judged->vacuous > strict->vacuous || judged->unjudged > strict->unjudged))
            continue;
        /* Statistics rounded to 16 bits also spoil data with a large mean, but far less than cancellation
         * may. */
        if (r->scope == NORM_SUMS && ul_size(ul_data_type(search)) == 2 &&
            ulpian_role_get_kind(output->role) != ULPIAN_STATISTIC && judged->ratio < 1e-4)
            continue;
        /* A contract that is only a little looser passes any near miss. */
        if (r->scope < TOWARD_ZERO && strict->ratio < 8 * judged->ratio) continue;
        if (!best || judged->looseness < tightest.looseness)
            best = r, tightest = *judged, earned = result.verdict == ULPIAN_PASS;
    }
    if (!best) return false;
    ul_prose evidence = ul_report(search, best->id, "%s", best->summary);
    ul_say(&evidence, "every output %s with --contract %s%s, where %s uses %.2g of its bound",
           earned ? "passes" : "is within its bounds, though far off,", best->contract,
           best->reversed ? " and each group reversed" : "", ulpian_role_name(output->role), tightest.ratio);
    return true;
}

bool ul_explain_by_cancellation(ul_search *search, const ul_output *output) {
    return explain(search, output, cancellations);
}

bool ul_explain_by_method(ul_search *search, const ul_output *output) {
    return explain(search, output, methods);
}

bool ul_explain_by_precision(ul_search *search, const ul_output *output) {
    /* Arithmetic this coarse spoils much of an output. A bound this wide would pass any other small fault. */
    const ulpian_mismatch *mismatch = output->mismatch;
    return mismatch->failed >= 4 && mismatch->failed * 8 >= mismatch->elements &&
           explain(search, output, precisions);
}
