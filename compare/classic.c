/* The fixed-tolerance rules, for those who must match one. */
#include "compare/classic.h"

#include "compare/list.h"
#include "compare/summary.h"
#include "compare/sweeps.h"
#include "core/plain_text.h"
#include "core/text.h"

#include <strings.h>

typedef struct {
    ulpian_rule rule;
    unsigned seen; /* a bit for each row of KEYS */
} draft;

static const struct {
    const char *key;
    ulpian_rule_kind kind;
    size_t offset; /* of the number that it sets; 0 for a bare word */
} KEYS[] = {
    {"atol", ULPIAN_RULE_CLOSE, offsetof(ulpian_rule, atol)},
    {"rtol", ULPIAN_RULE_CLOSE, offsetof(ulpian_rule, rtol)},
    {"ulp", ULPIAN_RULE_ULP, offsetof(ulpian_rule, limit)},
    {"nrms", ULPIAN_RULE_NRMS, offsetof(ulpian_rule, limit)},
    {"assert-close", ULPIAN_RULE_TORCH, 0},
    {"assert_close", ULPIAN_RULE_TORCH, 0},
    {"hipdnn", ULPIAN_RULE_HIPDNN, 0},
    {"bound", ULPIAN_RULE_BOUND, 0},
};

static bool is_tolerance(double value) {
    return value >= 0 && ul_finite(value);
}

static ulpian_status read_item(void *context, const char *key, const char *value, ulpian_error *error) {
    draft *d = context;
    for (unsigned i = 0; i < sizeof KEYS / sizeof KEYS[0]; i++) {
        if (strcasecmp(key, KEYS[i].key) != 0 || !value != !KEYS[i].offset) continue;
        if (d->seen >> i & 1 || (d->seen && d->rule.kind != KEYS[i].kind))
            return ulpian_fail(error, ULPIAN_INVALID,
                               "the rule's '%s' repeats or contradicts what stands before it", key);
        d->seen |= 1U << i;
        d->rule.kind = KEYS[i].kind;
        if (!value) return ULPIAN_OK;
        double number;
        const char *end = ul_scan_number(value, &number);
        if (!end || *end || !is_tolerance(number))
            return ulpian_fail(error, ULPIAN_INVALID,
                               "the rule's %s is '%s': it must be a finite number, 0 or more", key, value);
        memcpy((char *)&d->rule + KEYS[i].offset, &number, sizeof number);
        return ULPIAN_OK;
    }
    return ulpian_fail(
        error, ULPIAN_INVALID,
        "'%s' is not a rule: give atol=A,rtol=R, or ulp=N, nrms=E, assert-close, hipdnn or bound", key);
}

ulpian_status ulpian_rule_parse(const char *text, ulpian_rule *rule, ulpian_error *error) {
    draft d = {0};
    UL_TRY(ul_each_item(text ? text : "", read_item, &d, error));
    if (!d.seen) return read_item(&d, "", NULL, error);
    *rule = d.rule;
    return ULPIAN_OK;
}

static ulpian_rule torch_rule(ulpian_dtype dtype) {
    const double rtol = dtype == ULPIAN_F64   ? 1e-7
                        : dtype == ULPIAN_F32 ? 1.3e-6
                        : dtype == ULPIAN_F16 ? 1e-3
                                              : 1.6e-2;
    return (ulpian_rule){.kind = ULPIAN_RULE_CLOSE, .atol = dtype == ULPIAN_F64 ? 1e-7 : 1e-5, .rtol = rtol};
}

static ulpian_rule hipdnn_rule(ulpian_op op, ulpian_dtype dtype) {
    static const double TOLERANCES[ULPIAN_OPS][3] = {
        [ULPIAN_BATCHNORM_INFER] = {2e-4, 5e-4, 8e-3}, [ULPIAN_BATCHNORM_TRAIN] = {4e-3, 4e-3, 8e-3},
        [ULPIAN_BATCHNORM_BWD] = {2e-3, 4e-4, 3e-3},   [ULPIAN_LAYERNORM_FWD] = {1e-4, 1e-3, 1e-2},
        [ULPIAN_LAYERNORM_BWD] = {1e-4, 1e-3, 1e-2},   [ULPIAN_RMSNORM_FWD] = {4e-3, 4e-3, 8e-3},
        [ULPIAN_RMSNORM_BWD] = {4e-3, 4e-3, 8e-3},     [ULPIAN_CONTRACTION] = {1e-5, 1e-2, 1e-2},
    };
    const double tolerance = TOLERANCES[op][dtype == ULPIAN_BF16 ? 2 : dtype == ULPIAN_F16 ? 1 : 0];
    return (ulpian_rule){.kind = ULPIAN_RULE_CLOSE, .atol = tolerance, .rtol = tolerance};
}

static ulpian_status compare_norms(const ul_place *place, const ulpian_tensor *got,
                                   const ulpian_tensor *expected, double limit, ulpian_output_result *result,
                                   ulpian_error *error) {
    ul_tally tally;
    /* Against a bound of 1, the worst element is the one with the largest error. */
    ul_tolerance tolerance = {.atol = 1, .scale = 1};
    UL_TRY(ul_sweep_compare(place, got, expected, tolerance, NULL, &tally, error));
    const double size = tally.magnitude > 0 ? tally.magnitude : tally.ratio;
    if (size > 0 && (size < 0x1p-300 || size > 0x1p300)) {
        tolerance.scale = 1 / ul_binade(ul_min(ul_max(size, 0x1p-1000), 0x1p1000));
        UL_TRY(ul_sweep_compare(place, got, expected, tolerance, NULL, &tally, error));
    }
    tally.failed = 0;
    tally.allowed = limit * tally.magnitude;
    *result = ul_summarise(got, &tally);
    if (tally.gross > 0) result->nrms = UL_INFINITY;
    result->bound = limit;
    result->ratio = result->nrms == 0 ? 0 : result->nrms / limit;
    if (!(result->nrms <= limit)) {
        result->verdict = ULPIAN_WRONG;
        result->failed = ul_greater(tally.inexact, 1);
        result->vacuous = false;
    }
    return ULPIAN_OK;
}

static ulpian_status compare(const ulpian_device *device, const ulpian_tensor *got,
                             const ulpian_tensor *expected, const ulpian_rule *rule, uint8_t *map,
                             ulpian_output_result *result, ulpian_error *error) {
    if (!got || !rule || !result)
        return ulpian_fail(error, ULPIAN_INVALID, "got, the rule or the result is NULL");
    const ulpian_rule r = rule->kind == ULPIAN_RULE_TORCH ? torch_rule(got->dtype) : *rule;
    if (r.kind != ULPIAN_RULE_CLOSE && r.kind != ULPIAN_RULE_ULP && r.kind != ULPIAN_RULE_NRMS)
        return ulpian_fail(
            error, ULPIAN_INVALID,
            "the rule's kind is %d: two tensors alone can be compared only by atol and rtol, ulp or nrms",
            (int)r.kind);
    if (!is_tolerance(r.atol) || !is_tolerance(r.rtol) || !is_tolerance(r.limit))
        return ulpian_fail(error, ULPIAN_INVALID,
                           "the rule has atol %g, rtol %g and limit %g: each must be finite, 0 or more",
                           r.atol, r.rtol, r.limit);
    ul_place place;
    UL_TRY(ul_open_place(device, &place, error));
    ul_tally tally;
    if (r.kind == ULPIAN_RULE_NRMS) {
        /* No element has a bound of its own, so those that are not correctly rounded count as failing. */
        const ul_tolerance rounded = {.ulps = 0.5, .scale = 1};
        if (map) UL_TRY(ul_sweep_compare(&place, got, expected, rounded, map, &tally, error));
        return compare_norms(&place, got, expected, r.limit, result, error);
    }
    const ul_tolerance tolerance = r.kind == ULPIAN_RULE_ULP ? (ul_tolerance){.ulps = r.limit, .scale = 1}
                                                             : (ul_tolerance){r.atol, r.rtol, .scale = 1};
    UL_TRY(ul_sweep_compare(&place, got, expected, tolerance, map, &tally, error));
    *result = ul_summarise(got, &tally);
    return ULPIAN_OK;
}

ulpian_status ulpian_compare(const ulpian_device *device, const ulpian_tensor *got,
                             const ulpian_tensor *expected, const ulpian_rule *rule,
                             ulpian_output_result *result, ulpian_error *error) {
    return compare(device, got, expected, rule, NULL, result, error);
}

/* Closes the gaps of a tensor and keeps the order of its axes in memory. */
static void close_gaps(ulpian_tensor *tensor) {
    const ulpian_tensor given = *tensor;
    for (int i = 0; i < given.rank; i++) {
        tensor->strides[i] = 1;
        for (int j = 0; j < given.rank && given.dims[i] > 1; j++)
            if (given.dims[j] > 1 && ul_magnitude(given.strides[j]) < ul_magnitude(given.strides[i]))
                tensor->strides[i] *= given.dims[j];
    }
}

ulpian_status ul_check_classic(const ulpian_problem *problem, const ulpian_options *options,
                               uint8_t *const *maps, ulpian_result *result, ulpian_error *error) {
    const ulpian_device *device = &options->device;
    ulpian_desc desc = problem->desc;
    size_t starts[ULPIAN_ROLES + 1] = {0};
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const int64_t elements =
            problem->outputs & ULPIAN_BIT(role) ? ulpian_tensor_elements(&desc.t[role]) : 0;
        starts[role + 1] =
            starts[role] + (size_t)ul_ceil_div(elements * ul_size(desc.t[role].dtype), 256) * 256;
    }
    void *memory;
    UL_TRY(ulpian_alloc(device, starts[ULPIAN_ROLES], &memory, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!(problem->outputs & ULPIAN_BIT(role))) continue;
        desc.t[role].data = (char *)memory + starts[role];
        close_gaps(&desc.t[role]);
    }
    ulpian_problem stored;
    ulpian_status status = ulpian_validate(&desc, &stored, error);
    if (status == ULPIAN_OK) status = ulpian_reference(&stored, &(ulpian_options){.device = *device}, error);
    for (ulpian_role role = 0; role < ULPIAN_ROLES && status == ULPIAN_OK; role++) {
        if (!(problem->outputs & ULPIAN_BIT(role))) continue;
        const ulpian_rule rule = options->rule.kind == ULPIAN_RULE_HIPDNN
                                     ? hipdnn_rule(desc.op, desc.t[role].dtype)
                                     : options->rule;
        status = compare(device, &problem->desc.t[role], &desc.t[role], &rule, maps ? maps[role] : NULL,
                         &result->outputs[role], error);
    }
    ulpian_free(device, memory);
    return status;
}
