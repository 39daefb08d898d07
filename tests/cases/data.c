/* The named kinds of data: what each promises, and the bits that it gives. */
#include "tests/cases/instance.h"
#include "tests/suite.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static ulpian_error error;

typedef struct {
    double mean, deviation, least, most, squares;
    double finite; /* the share */
} summary;

static summary summarise(const instance *in, ulpian_role role) {
    const int64_t count = ulpian_tensor_elements(&in->problem.desc.t[role]);
    summary s = {.least = INFINITY, .most = -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        const double value = element(in, role, i);
        if (!isfinite(value)) continue;
        s = (summary){s.mean + value, 0, fmin(s.least, value), fmax(s.most, value), s.squares + value * value,
                      s.finite + 1};
    }
    s.mean /= s.finite;
    s.deviation = sqrt(s.squares / s.finite - s.mean * s.mean);
    s.finite /= (double)count;
    return s;
}

static summary summarise_output(const char *line, ulpian_role role) {
    const instance *in = instance_of(line);
    ASSERT_OK(ulpian_reference(&in->problem, NULL, &error));
    return summarise(in, role);
}

/* A line gives the same data in every release: these never change. */
static const uint64_t checksums[ULPIAN_DATA_KINDS] = {
    0,
    0x23f1dc9885e78499,
    0x64dc24823f0df51e,
    0xff4b807dcfb87c09,
    0x8cec55f5ab2678be,
    0x2dad80a045696009,
    0xde3daa5de523aa82,
    0x8274c29bae177c1a,
    0x37ab1083cc9af94a,
    0xfbe3d46d39d865df,
    0xf7c69f2972004660,
    0xbf5a7139630ff4d6,
    0xab1c6f6e99964526,
    0x1e3b326e1ee9e689,
    0x0674bc66b9e58d9c,
    0xbc3b4328a9c1ddf2,
    0xaabdddcbedbd3d34,
    0xfd8423509e2c3805,
};

START_TEST(the_data_never_changes) {
    static const char *const cases[] = {
        "batchnorm.infer x=3x5x7 dtype=f64",
        "batchnorm.infer x=3x5x7 dtype=bf16 rstd=auto layout=nlc",
        "batchnorm.train x=3x5x7 dtype=f16 scale.dtype=f32",
        "layernorm.bwd x=6x33 mean=none rstd=none pad=3",
        "rmsnorm.fwd x=2x700 x.strides=0,1",
        "contraction eq=kb,nbk->bn a=300x2 b=3x2x300 dtype=f16 beta=1",
        "contraction eq=k,k,k-> a=300000 b=300000 b2=300000 c=none",
    };
    uint64_t sum = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char line[256];
        snprintf(line, sizeof line, "%s data=%s", cases[i], ulpian_data_name(_i));
        const instance *in = instance_of(line);
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
            if (!(in->problem.inputs & ULPIAN_BIT(role))) continue;
            ulpian_scan_result scan;
            ASSERT_OK(ulpian_scan(NULL, 1, &in->problem.desc.t[role], &scan, &error));
            sum = sum * 31 + scan.checksum;
        }
    }
    ck_assert_msg(sum == checksums[_i], "%s data now sums to 0x%016" PRIx64, ulpian_data_name(_i), sum);
}

START_TEST(each_kind_has_its_shape) {
    summary x = summarise(instance_of("rmsnorm.fwd x=8x1024 data=offset:30"), ULPIAN_X);
    ck_assert_double_eq_tol(x.mean / x.deviation, 30, 1);
    x = summarise(instance_of("rmsnorm.fwd x=8x1024 data=tiny eps=1e-8"), ULPIAN_X);
    ck_assert_double_eq_tol(x.deviation, 1e-4, 1e-5);
    x = summarise(instance_of("rmsnorm.fwd x=8x1024 data=large dtype=f16"), ULPIAN_X);
    ck_assert(x.finite == 1 && x.deviation > 256);
    x = summarise(instance_of("rmsnorm.fwd x=8x1024 data=positive"), ULPIAN_X);
    ck_assert(x.least > 0 && x.most <= 1 && x.deviation > 0.25);
    x = summarise(instance_of("rmsnorm.fwd x=8x1024 data=constant:-2.5"), ULPIAN_X);
    ck_assert(x.least == -2.5 && x.most == -2.5);
    x = summarise(instance_of("rmsnorm.fwd x=8x1024 data=subnormal dtype=f16"), ULPIAN_X);
    ck_assert(x.most <= 0x1p-14 && x.deviation > 0x1p-16);
    x = summarise(instance_of("rmsnorm.fwd x=8x1024 data=outliers"), ULPIAN_X);
    ck_assert(x.most > 50 && x.deviation < 10);
    x = summarise(instance_of("rmsnorm.fwd x=8x1024 data=relu"), ULPIAN_X);
    ck_assert(x.least == 0 && fabs(x.mean - 0.4) < 0.03);
    x = summarise(instance_of("contraction a=64x1024 b=1024x2 data=softmax"), ULPIAN_A);
    ck_assert(x.least > 0 && fabs(1024 * x.mean - 1) < 0.3 && x.deviation > 5 * x.mean);
}

START_TEST(sorted_and_spike_follow_the_summed_axes) {
    const instance *in = instance_of("batchnorm.train x=4x3x5 layout=nlc data=spike");
    for (int i = 0; i < 60; i++)
        ck_assert_int_eq(fabs(element(in, ULPIAN_X, i)) > 1, i / 15 == 3 && i % 5 == 4);
    in = instance_of("contraction eq=km,kn->mn a=50x3 b=50x2 data=sorted");
    for (int i = 3; i < 150; i++)
        ck_assert_double_gt(element(in, ULPIAN_A, i), element(in, ULPIAN_A, i - 3));
}

START_TEST(periodic_and_gram_follow_the_summed_axes) {
    const instance *in = instance_of("contraction eq=km,kn->mn a=50x3 b=50x2 data=periodic:4");
    for (int i = 12; i < 150; i++) {
        ck_assert_double_eq(element(in, ULPIAN_A, i), element(in, ULPIAN_A, i - 12));
        ck_assert_double_ne(element(in, ULPIAN_A, i), element(in, ULPIAN_A, i - 3));
    }
    in = instance_of("contraction eq=mk,kn->mn a=3x50 b=50x3 data=gram");
    for (int i = 0; i < 150; i++)
        ck_assert_double_eq(element(in, ULPIAN_B, i),
                            (i < 75 ? 1 : -1) * element(in, ULPIAN_A, i % 3 * 50 + i / 3));
}

START_TEST(exact_sums_stay_exact) {
    const instance *in = instance_of("contraction eq=k,k,k-> a=2^21 b=2^21 b2=2^21 dtype=bf16 data=exact");
    double squares = 0;
    for (int i = 0; i < 1 << 21; i++) {
        const double term = element(in, ULPIAN_A, i) * element(in, ULPIAN_B, i) * element(in, ULPIAN_B2, i);
        squares += term == rint(term) ? term * term : NAN;
    }
    ck_assert(squares > 0x1p20 && squares < 0x1p23);
}

START_TEST(outputs_stay_mostly_finite) {
    static const char *const cases[][2] = {
        {"contraction a=16x2048 b=2048x16 dtype=f16", "d"},
        {"contraction eq=mk->m a=32x4096 dtype=f16", "d"},
        {"layernorm.fwd x=64x100 dtype=f16", "y"},
        {"rmsnorm.bwd x=64x100 dtype=f16", "dx"},
        {"batchnorm.infer x=4x16x9 dtype=f16 var.dtype=f16", "y"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char line[256];
        snprintf(line, sizeof line, "%s data=%s", cases[i][0], ulpian_data_name(_i));
        const double finite = summarise_output(line, ulpian_role_from_name(cases[i][1])).finite;
        ck_assert_msg(_i == ULPIAN_DATA_SPECIAL ? finite > 0.55 && finite < 1 : finite == 1,
                      "%s: %g is finite", line, finite);
    }
}

START_TEST(variances_are_positive_and_scales_not_zero) {
    char line[256];
    const char *name = ulpian_data_name(_i);
    snprintf(line, sizeof line, "batchnorm.infer x=2x500 dtype=f16 var.dtype=f16 data=%s", name);
    const instance *in = instance_of(line);
    const summary scale = summarise(in, ULPIAN_SCALE);
    ck_assert_double_gt(summarise(in, ULPIAN_VAR).least, 0);
    ck_assert(scale.least >= 0.5 || scale.most <= -0.5);
    snprintf(line, sizeof line, "batchnorm.infer x=2x500 var.data=%s", name);
    ck_assert_double_gt(summarise(instance_of(line), ULPIAN_VAR).least, 0);
}

START_TEST(given_statistics_fit_the_data) {
    const summary y = summarise_output("batchnorm.infer x=64x16 scale=none bias=none data=offset", ULPIAN_Y);
    ck_assert(fabs(y.mean) < 0.5 && y.deviation > 0.7 && y.deviation < 1.5);

    const instance *in = instance_of("layernorm.bwd x=1x100 data=offset rstd.dtype=bf16 eps=0.5");
    const summary x = summarise(in, ULPIAN_X);
    ck_assert_double_eq(element(in, ULPIAN_MEAN, 0), (float)x.mean);
    ck_assert_double_eq(element(in, ULPIAN_RSTD, 0),
                        ulpian_round(ULPIAN_BF16, 1 / sqrt(x.deviation * x.deviation + 0.5)));
}

START_TEST(an_unread_addend_is_nan) {
    ck_assert_double_nan(element(instance_of("contraction a=2x2 b=2x2"), ULPIAN_C, 3));
    ck_assert_double_finite(element(instance_of("contraction a=2x2 b=2x2 beta=1"), ULPIAN_C, 3));
}

START_TEST(data_vouches_only_for_what_it_is) {
    static const struct {
        const char *line;
        bool integer, random;
    } cases[] = {
        {"layernorm.bwd x=4x8", false, true},
        {"layernorm.bwd x=4x8 data=normal dy.data=positive", false, true},
        {"layernorm.bwd x=4x8 data=offset", false, false},
        {"layernorm.bwd x=4x8 scale.data=constant", false, false},
        {"layernorm.bwd x=4x8 dy.strides=0,0", false, false},
        {"layernorm.bwd x=4x8 data=exact", true, false},
        {"layernorm.bwd x=4x8 data=exact dy.data=normal", false, false},
        {"contraction a=2x2 b=2x2 data=exact c.data=normal", true, false},
        {"contraction a=2x2 b=2x2 data=exact c.data=normal beta=1", false, false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const ulpian_plan *plan = &instance_of(cases[i].line)->plan;
        ck_assert_msg(plan->integer_data == cases[i].integer && plan->random_data == cases[i].random, "%s",
                      cases[i].line);
    }
}

START_TEST(random_cases_fill_all_their_inputs) {
    static ulpian_plan plan;
    for (uint64_t i = 0; i < 500; i++) {
        ulpian_case_random(2, i, &plan.source);
        ASSERT_OK(ulpian_case_resolve(&plan.source, &plan, &error));
        const instance *in = instance_of(plan.line);
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
            ulpian_scan_result scan = {0};
            if (in->problem.inputs & ULPIAN_BIT(role))
                ASSERT_OK(ulpian_scan(NULL, 1, &in->problem.desc.t[role], &scan, &error));
            ck_assert_msg(scan.poisoned == 0, "%s: %s is not filled", plan.line, ulpian_role_name(role));
        }
    }
}

Suite *test_suite(void) {
    Suite *suite = suite_create("case data");
    TCase *tests = tcase_create("all");
    tcase_add_loop_test(tests, the_data_never_changes, ULPIAN_DATA_UNIFORM, ULPIAN_DATA_KINDS);
    tcase_add_test(tests, each_kind_has_its_shape);
    tcase_add_test(tests, sorted_and_spike_follow_the_summed_axes);
    tcase_add_test(tests, periodic_and_gram_follow_the_summed_axes);
    tcase_add_test(tests, exact_sums_stay_exact);
    tcase_add_loop_test(tests, outputs_stay_mostly_finite, ULPIAN_DATA_UNIFORM, ULPIAN_DATA_KINDS);
    tcase_add_loop_test(tests, variances_are_positive_and_scales_not_zero, ULPIAN_DATA_UNIFORM,
                        ULPIAN_DATA_KINDS);
    tcase_add_test(tests, given_statistics_fit_the_data);
    tcase_add_test(tests, an_unread_addend_is_nan);
    tcase_add_test(tests, data_vouches_only_for_what_it_is);
    tcase_add_test(tests, random_cases_fill_all_their_inputs);
    suite_add_tcase(suite, tests);
    return suite;
}
