/* Sizes and layouts that make the CPU choose each of its ways to walk a problem. The oracle is too slow for
 * them. */
#include "harness/blocks.h"
#include "harness/util.h"
#include "tests/suite.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    ulpian_plan plan;
    ulpian_problem problem;
    ul_blocks blocks;
} instance;

static ulpian_error error;
static instance tested, packed;

static void release(void) {
    ul_blocks_free(&tested.blocks);
    ul_blocks_free(&packed.blocks);
}

static void compute(instance *it, const char *line, const char *more) {
    ASSERT_OK(ulpian_case_parse(line, &it->plan.source, &error));
    if (more) ASSERT_OK(ulpian_case_amend(more, &it->plan.source, &error));
    ASSERT_OK(ulpian_case_resolve(&it->plan.source, &it->plan, &error));
    ASSERT_OK(ul_blocks_allocate(&it->blocks, &it->plan, UINT32_MAX, &it->problem, &error));
    ASSERT_OK(ulpian_plan_fill(&it->plan, &it->problem, 1, NULL, &error));
    ASSERT_OK(ulpian_reference(&it->problem, NULL, &error));
}

/* The outputs pass as they are. With one element spoilt, that one fails and no other. */
static void assert_judged_in_place(const ulpian_problem *problem) {
    ulpian_result result;
    ASSERT_OK(ulpian_check(problem, NULL, &result, &error));
    ck_assert_int_eq(result.verdict, ULPIAN_PASS);
    const ulpian_role role = 31 - __builtin_clz(problem->outputs);
    const ulpian_tensor *output = &problem->desc.t[role];
    int64_t index[ULPIAN_MAX_RANK] = {0}, offset = 0;
    for (int i = 0; i < output->rank; i++) {
        index[i] = output->dims[i] * 7 / 8;
        offset += index[i] * output->strides[i];
    }
    ulpian_store(output, offset, NAN);
    ASSERT_OK(ulpian_check(problem, NULL, &result, &error));
    ck_assert_int_eq(result.outputs[role].failed, 1);
    for (int i = 0; i < output->rank; i++)
        ck_assert_int_eq(result.outputs[role].index[i], index[i]);
}

static const char *const NORMS[][2] = {
    {"layernorm.fwd x=301x515", "y.layout=column-major"},
    {"layernorm.fwd x=301x515 dtype=f16", "x.layout=column-major"},
    {"layernorm.fwd x=3x700x5", "x.strides=5,15,1"},
    {"layernorm.fwd x=1003x2 dtype=bf16", "x.layout=column-major"},
    {"layernorm.bwd x=1003x4 dtype=f16", "x.layout=column-major"},
    {"rmsnorm.fwd x=1003x8", "x.layout=column-major"},
    {"layernorm.fwd x=9x70x200", "y.layout=column-major"},
    {"layernorm.fwd x=3x96x9x11 axis=1", "x.layout=nhwc"},
    {"layernorm.bwd x=3x67x9x11 axis=1 dtype=bf16", "dy.layout=nhwc"},
    {"layernorm.bwd x=3x700x5 mean=none rstd=none", "x.strides=5,15,1"},
    {"rmsnorm.bwd x=2100x300", "dx.layout=column-major"},
    {"layernorm.fwd x=70x300", "y.strides=-1,70"},
    {"layernorm.bwd x=9x20x8x8 axis=1", "x.layout=nhwc dx.strides=2560,2,320,-40"},
    {"batchnorm.train x=20x9x8x8 dtype=bf16", "x.strides=64,1,1280,10240 y.strides=2,2560,-320,40"},
    {"batchnorm.train x=50x37x7x7", "y.layout=nhwc"},
    {"batchnorm.bwd x=600x67x2x2 dtype=f64", "dy.layout=nhwc"},
};

START_TEST(a_norm_does_not_depend_on_its_layout) {
    char *layout = ul_format("%.*s %s", (int)strcspn(NORMS[_i][0], " "), NORMS[_i][0], NORMS[_i][1]);
    compute(&packed, NORMS[_i][0], NULL);
    compute(&tested, NORMS[_i][0], layout);
    free(layout);
    const ulpian_tensor *from = tested.problem.desc.t, *to = packed.problem.desc.t;
    UL_EACH_BIT (role, tested.problem.outputs)
        ASSERT_OK(ulpian_convert(NULL, &to[role], &from[role], &error));
    assert_judged_in_place(&packed.problem);
    assert_judged_in_place(&tested.problem);
}
END_TEST

static const char *const UNSAVED[] = {"layernorm.bwd x=40000x7",
                                      "layernorm.bwd x=9000x300 dtype=bf16",
                                      "layernorm.bwd x=9x5000x6 x.strides=-30016,6,1",
                                      "layernorm.bwd x=40000x20 dx.layout=column-major dscale=none",
                                      "rmsnorm.bwd x=40000x7 dy.layout=column-major",
                                      "rmsnorm.bwd x=9000x300 dy.strides=600,2"};

/* Statistics saved in f64 give the same gradients, by another road. */
START_TEST(many_short_rows_need_no_saved_statistics) {
    const bool centred = UNSAVED[_i][0] == 'l';
    char *saved = ul_format("%s rstd.dtype=f64 %s", UNSAVED[_i], centred ? "mean.dtype=f64" : "");
    char *unsaved = ul_format("%s rstd=none %s", UNSAVED[_i], centred ? "mean=none" : "");
    compute(&packed, saved, NULL);
    compute(&tested, unsaved, NULL);
    free(saved);
    free(unsaved);
    UL_EACH_BIT (role, tested.problem.outputs) {
        ulpian_output_result result;
        const ulpian_rule rule = {.kind = ULPIAN_RULE_ULP, .limit = 1};
        ASSERT_OK(ulpian_compare(NULL, &tested.problem.desc.t[role], &packed.problem.desc.t[role], &rule,
                                 &result, &error));
        ck_assert_int_eq(result.failed, 0);
    }
    assert_judged_in_place(&tested.problem);
}
END_TEST

static const char *const PRODUCTS[] = {
    "eq=efbad,cf->abcde a=24x5x3x4x18 b=9x5",
    "eq=dbea,ec->abcd a=37x2x7x41 b=7x24 beta=1 c.layout=column-major",
    "eq=dega,gfbc->abcdef a=17x6x5x9 b=5x7x6x13 dtype=f16",
    "eq=acd,dbc->ab a=19x75x70 b=70x21x75",
    "eq=bmk,bkn->bmn a=3x5x2500 b=3x2500x33 dtype=bf16 d.dtype=f32",
    "eq=mk,kn->nm a=1100x60 b=60x17 a.strides=-60,-1",
    "eq=mk,kn,kn->mn a=30x2100 b=2100x9 b2=2100x9 b2.layout=column-major",
    "eq=bmk,bkn->bmn a=1000x3x3 b=1000x3x3",
    "eq=bmk,bkn->bmn a=1000x2x6 b=1000x6x3 dtype=f64",
    "eq=ij,ji->ij a=70x300 b=300x70",
};

static double element(const ulpian_problem *problem, ulpian_role role, int64_t index) {
    const ulpian_tensor *t = &problem->desc.t[role];
    return t->dtype ? ulpian_load(t, ulpian_offset(&problem->axes, role, index)) : 1;
}

START_TEST(a_product_of_integers_is_exact) {
    char *line = ul_format("contraction %s data=exact", PRODUCTS[_i]);
    compute(&tested, line, NULL);
    free(line);
    const ulpian_problem *problem = &tested.problem;
    for (int64_t first = 0; first < problem->axes.count; first += problem->k.count) {
        double sum = problem->desc.beta == 0 ? 0 : element(problem, ULPIAN_C, first);
        for (int64_t i = first; i < first + problem->k.count; i++)
            sum += element(problem, ULPIAN_A, i) * element(problem, ULPIAN_B, i) *
                   element(problem, ULPIAN_B2, i);
        if (element(problem, ULPIAN_D, first) != sum)
            ck_abort_msg("%s is wrong at %td", PRODUCTS[_i], (ptrdiff_t)first);
    }
    assert_judged_in_place(problem);
}
END_TEST

enum { SPOILT = 200 };

/* Judges a product of single terms that is off by anything from a last place to its sign. */
static ulpian_output_result judge_spoilt(const char *line, const char *rule, double last, uint8_t *map) {
    compute(&tested, line, NULL);
    const ulpian_tensor *t = tested.problem.desc.t, *d = &t[ULPIAN_D];
    for (int i = 0; i < SPOILT - 1; i++) {
        const double value = ulpian_load(d, i), off = i % 23 - 11;
        if (i % 5 == 0) { /* the gap below a power of two is the smaller one */
            ulpian_store(&t[ULPIAN_A], i, 1 + off * ulpian_ulp(d->dtype, 0.5));
            ulpian_store(&t[ULPIAN_B], i, 1);
        }
        ulpian_store(d, i, i % 5 == 0 ? 1 : i % 37 == 0 ? -value : value + off * ulpian_ulp(d->dtype, value));
    }
    ulpian_store(&t[ULPIAN_A], SPOILT - 1, last);
    ulpian_store(d, SPOILT - 1, last);
    ulpian_options options = {.maps[ULPIAN_D] = map};
    ulpian_result result;
    ASSERT_OK(ulpian_rule_parse(rule, &options.rule, &error));
    ASSERT_OK(ulpian_check(&tested.problem, &options, &result, &error));
    return result.outputs[ULPIAN_D];
}

/* One NaN sends a whole tile from the vector code to the rules as they are written. */
START_TEST(a_nan_changes_nothing_for_its_neighbours) {
    static const char *const TYPES[] = {"f64", "f32", "f16", "bf16"};
    static const char *const RULES[] = {"bound", "ulp=3", "atol=1e-7,rtol=1e-6"};
    char *line = ul_format("contraction eq=i,i->i a=%d b=%d dtype=%s", SPOILT, SPOILT, TYPES[_i % 4]);
    uint8_t maps[2][SPOILT] = {{0}};
    const ulpian_output_result plain = judge_spoilt(line, RULES[_i / 4], 0, maps[0]);
    const ulpian_output_result beside = judge_spoilt(line, RULES[_i / 4], NAN, maps[1]);
    free(line);
    ck_assert(plain.failed > 0 && plain.failed < SPOILT - 1);
    ck_assert_int_eq(plain.failed, beside.failed);
    ck_assert_int_eq(plain.rounded, beside.rounded);
    ck_assert_int_eq(plain.index[0], beside.index[0]);
    ck_assert(plain.ratio == beside.ratio && plain.bound == beside.bound);
    ck_assert_double_eq_tol(plain.bias / beside.bias, 1, 0.01);
    ck_assert(memcmp(maps[0], maps[1], SPOILT) == 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("walks");
    TCase *tests = tcase_create("cpu");
    tcase_add_checked_fixture(tests, NULL, release);
    tcase_add_loop_test(tests, a_norm_does_not_depend_on_its_layout, 0, UL_COUNT(NORMS));
    tcase_add_loop_test(tests, many_short_rows_need_no_saved_statistics, 0, UL_COUNT(UNSAVED));
    tcase_add_loop_test(tests, a_product_of_integers_is_exact, 0, UL_COUNT(PRODUCTS));
    tcase_add_loop_test(tests, a_nan_changes_nothing_for_its_neighbours, 0, 12);
    suite_add_tcase(suite, tests);
    return suite;
}
