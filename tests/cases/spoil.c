/* A property: a right output that is spoiled does not pass, whatever the data, the length and the contract.
 */
#include "tests/cases/instance.h"
#include "tests/suite.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static ulpian_error error;

static const char *const CONTRACTS[] = {"strict",
                                        "arithmetic=bf16",
                                        "arithmetic=f16",
                                        "arithmetic=f32",
                                        "serial",
                                        "tf32",
                                        "inputs=bf16",
                                        "inputs=f16",
                                        "intermediate=bf16",
                                        "intermediate=f16",
                                        "one-pass",
                                        "shifted,serial",
                                        "flush=all",
                                        "rounding=truncate,matrix-unit"};
enum { CONTRACT_COUNT = sizeof CONTRACTS / sizeof CONTRACTS[0] };

typedef enum { ZEROS, NANS, TENTH_OFF, ONE_BAD_ROW, SPOILS } spoil;
static const char *const SPOIL_NAMES[] = {"zeros", "NaN", "10% off", "one bad row"};

static double spoiled(spoil how, double value, bool in_row) {
    switch (how) {
    case ZEROS: return 0;
    case NANS: return NAN;
    case TENTH_OFF: return 1.1 * value;
    default: return in_row ? -value : value;
    }
}

static void flip_signs(const instance *in, ulpian_role role, int64_t round) {
    const ulpian_tensor *t = &in->problem.desc.t[role];
    int64_t lowest = 0;
    const int64_t span = t->dtype ? ulpian_tensor_span(t, &lowest) : 0;
    for (int64_t i = 0; i < span; i++) {
        uint64_t bits = (uint64_t)(i + 1 + round * span) * 0x9E3779B97F4A7C15;
        bits = (bits ^ bits >> 32) * 0xBF58476D1CE4E5B9;
        if ((bits ^ bits >> 29) * 0x94D049BB133111EB >> 63)
            ulpian_store(t, lowest + i, -ulpian_load(t, lowest + i));
    }
}

/*
 * A result may cancel to far less than its terms, and then zeros are as good as the reference. With random
 * signs in the input, it is about as large as its terms. This measures that apart from the bounds' formulas.
 */
static void measure_terms(const instance *in, int round, double *size) {
    const ulpian_problem *p = &in->problem;
    const ulpian_role input = p->factors ? ULPIAN_A : p->info->backward ? ULPIAN_DY : ULPIAN_X;
    flip_signs(in, input, round);
    ASSERT_OK(ulpian_reference(p, NULL, &error));
    flip_signs(in, input, round);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const int64_t count = p->outputs & ULPIAN_BIT(role) ? ulpian_tensor_elements(&p->desc.t[role]) : 0;
        for (int64_t i = 0; i < count; i++)
            if (isfinite(element(in, role, i))) size[role] = fmax(size[role], fabs(element(in, role, i)));
    }
}

/* Returns whether the change is plainly beyond both output rounding and cancellation. */
static bool spoil_output(const instance *in, ulpian_role role, spoil how, double terms, bool flushes) {
    const ulpian_tensor *t = &in->problem.desc.t[role];
    const int64_t count = ulpian_tensor_elements(t), width = t->rank > 1 ? t->dims[t->rank - 1] : 1;
    const double least = flushes ? ulpian_ulp(t->dtype, 0) / ulpian_ulp(t->dtype, 1) : 0;
    double squares = 0, worst = 0;
    for (int64_t i = 0; i < count; i++) {
        const double right = element(in, role, i);
        if (!isfinite(right)) continue;
        ulpian_store(t, ulpian_tensor_offset(t, i), spoiled(how, right, i / width == count / width / 2));
        const double got = element(in, role, i);
        const double beyond = fabs(got - right) - 2 * ulpian_ulp(t->dtype, right) - least;
        const double off = isnan(got)                    ? 1
                           : beyond > 0 && isfinite(got) ? beyond / fmax(fabs(right), terms * 0.75)
                                                         : 0;
        squares += off * off;
        worst = fmax(worst, off);
    }
    return worst > 0.3 || squares > 0.03 * 0.03 * (double)count;
}

/* Whatever the signs are, dx cancels in groups of one or two, and xhat in a constant group. */
static bool always_cancels(const ulpian_problem *p, ulpian_role role) {
    if (role == ULPIAN_DX && p->members.count <= 2) return true;
    if (p->factors || p->info->family == ULPIAN_RMSNORM || role == ULPIAN_DBIAS) return false;
    const ulpian_tensor *x = &p->desc.t[ULPIAN_X];
    for (int64_t i = 1; i < p->members.count; i++)
        if (ulpian_load(x, ulpian_offset(&p->members, ULPIAN_X, i)) != ulpian_load(x, 0)) return false;
    return true;
}

/* Returns how many spoiled outputs it tried. */
static int try_case(const char *line, const char *contract_text) {
    const instance *in = instance_of(line);
    const ulpian_problem *p = &in->problem;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (p->outputs & ULPIAN_BIT(role) && in->plan.blocks[role].owner != role) return 0;
    if (p->axes.count == 0) return 0;
    ulpian_contract contract = ulpian_contract_default(p);
    ASSERT_OK(ulpian_contract_apply(&contract, p, contract_text, &error));
    const ulpian_options options = {.contract = &contract};
    double terms[ULPIAN_ROLES] = {0};
    for (int round = 0; round < 4; round++)
        measure_terms(in, round, terms);

    ulpian_result result;
    ASSERT_OK(ulpian_reference(p, NULL, &error));
    ASSERT_OK(ulpian_check(p, &options, &result, &error));
    ck_assert_msg(result.verdict == ULPIAN_PASS, "the reference is %s: '%s' under %s",
                  ulpian_verdict_name(result.verdict), line, contract_text);
    int tried = 0;
    for (spoil how = 0; how < SPOILS; how++) {
        uint32_t spoilt = 0;
        ASSERT_OK(ulpian_reference(p, NULL, &error));
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
            if (!(p->outputs & ULPIAN_BIT(role)) || (how != NANS && always_cancels(p, role))) continue;
            if (spoil_output(in, role, how, terms[role], contract.flush == ULPIAN_FLUSH_ALL))
                spoilt |= ULPIAN_BIT(role);
        }
        ASSERT_OK(ulpian_check(p, &options, &result, &error));
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
            if (!(spoilt & ULPIAN_BIT(role))) continue;
            tried++;
            ck_assert_msg(result.outputs[role].verdict != ULPIAN_PASS, "%s passes with %s: '%s' under %s",
                          ulpian_role_name(role), SPOIL_NAMES[how], line, contract_text);
        }
    }
    return tried;
}

static uint64_t setting(const char *name, uint64_t usual) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

START_TEST(in_random_cases) {
    const uint64_t cases = 15 * setting("ULPIAN_TEST_PERCENT", 100);
    uint64_t tried = 0;
    for (uint64_t i = 0; i < cases; i++) {
        ulpian_case c;
        static ulpian_plan plan;
        ulpian_case_random(setting("ULPIAN_TEST_SEED", 0), i, &c);
        ASSERT_OK(ulpian_case_resolve(&c, &plan, &error));
        tried += (uint64_t)try_case(plan.line, CONTRACTS[i % CONTRACT_COUNT]);
    }
    ck_assert_uint_gt(tried, 3 * cases);
}

START_TEST(in_long_sums_of_every_kind_of_data) {
    static const char *const LINES[] = {"contraction a=2x2^18 b=2^18x2", "layernorm.fwd x=2x2^16",
                                        "layernorm.bwd x=2^14x4 mean=none rstd=none", "rmsnorm.bwd x=2x2^15",
                                        "batchnorm.bwd x=2^15x2 act=relu"};
    static const char *const EXTREMES[] = {"offset:1e4", "offset:1e6", "large:1e30", "uniform:1e-25"};
    const char *data = _i < ULPIAN_DATA_KINDS ? ulpian_data_name(_i) : EXTREMES[_i - ULPIAN_DATA_KINDS];
    int tried = 0;
    for (int l = 0; l < 5; l++) {
        char line[256];
        snprintf(line, sizeof line, "%s data=%s", LINES[l], data);
        tried +=
            try_case(line, "strict") + try_case(line, CONTRACTS[1 + (_i + 3 * l) % (CONTRACT_COUNT - 1)]);
    }
    ck_assert_int_gt(tried, 20);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("spoiled outputs");
    TCase *tests = tcase_create("do not pass");
    tcase_set_timeout(tests, 600);
    tcase_add_test(tests, in_random_cases);
    const int end = ULPIAN_DATA_KINDS + 4;
    const int kinds = (int)fmin(end - 1, (double)end * (double)setting("ULPIAN_TEST_PERCENT", 100) / 100);
    tcase_add_loop_test(tests, in_long_sums_of_every_kind_of_data, end - kinds, end);
    suite_add_tcase(suite, tests);
    return suite;
}
