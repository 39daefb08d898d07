/* Diagnosis of outputs that are spoilt by hand. tests/cli/test_debug_command.py tries it on the planted
 * faults. */
#include "compare/diagnosis/model.h"
#include "harness/blocks.h"
#include "tests/suite.h"

#include <stdlib.h>
#include <ulpian/case.h>

static ulpian_error error;
static ulpian_plan plan;
static ulpian_problem problem;
static ul_blocks blocks;
static ulpian_diagnosis diagnosis;

static void release(void) {
    ul_blocks_free(&blocks);
}

/* Gives each tensor of the plan memory of its own, and the outputs their right values. */
static void compute(void) {
    ASSERT_OK(ul_blocks_allocate(&blocks, &plan, UINT32_MAX, &problem, &error));
    for (int role = 0; role < ULPIAN_ROLES; role++)
        if (blocks.memory[role]) memset(blocks.memory[role], ULPIAN_POISON, plan.blocks[role].bytes);
    ASSERT_OK(ulpian_plan_fill(&plan, &problem, 1, NULL, &error));
    ASSERT_OK(ulpian_reference(&problem, NULL, &error));
}

static const ulpian_tensor *right(const char *line, ulpian_role role) {
    ASSERT_OK(ulpian_plan_from_line(line, &plan, &error));
    compute();
    return &problem.desc.t[role];
}

static void change(const ulpian_tensor *t, int64_t position, double factor, double offset) {
    const int64_t at = ulpian_tensor_offset(t, position);
    ulpian_store(t, at, ulpian_load(t, at) * factor + offset);
}

static const char *diagnose(const ulpian_options *options) {
    ulpian_result result;
    ASSERT_OK(ulpian_check(&problem, options, &result, &error));
    ASSERT_OK(ulpian_diagnose(&problem, options, &result, &diagnosis, &error));
    return diagnosis.cause_count ? diagnosis.causes[0].id : "";
}

static double noise(int64_t position) {
    return 1 + (double)(position * 2654435761 % 1000) / 500;
}

START_TEST(the_model_without_a_fault_is_the_reference) {
    static ul_model model;
    int64_t compared = 0;
    for (uint64_t i = 0; i < 400; i++) {
        ulpian_case_random(5, i, &plan.source);
        ASSERT_OK(ulpian_case_resolve(&plan.source, &plan, &error));
        if (plan.bytes > 1 << 16 || plan.problem.axes.count > 1 << 14) continue;
        compute();
        ck_assert(ul_model_open(&model, &problem));
        for (int role = 0; role < ULPIAN_ROLES; role++) {
            const ulpian_tensor *t = &problem.desc.t[role];
            for (int64_t at = 0; problem.outputs >> role & 1 && at < ulpian_tensor_elements(t);
                 at++, compared++) {
                ul_point point = {0};
                ul_point_move(&problem, ul_axes_of(&problem, role), at, &point);
                ulpian_store(t, ulpian_tensor_offset(t, at), ul_predict(&model, role, &point));
            }
        }
        ul_model_close(&model);
        /* The model adds serially. */
        ulpian_contract contract = {.arithmetic = ULPIAN_F64, .chain = ULPIAN_CHAIN_SERIAL};
        ulpian_result result;
        ASSERT_OK(ulpian_check(&problem, &(ulpian_options){.contract = &contract}, &result, &error));
        ck_assert_msg(result.verdict == ULPIAN_PASS, "%s", plan.line);
    }
    ck_assert_int_gt(compared, 10000);
}

/* Element p of a [outer, extent, inner] view is spoilt if its middle index is from `first` to `last`. */
static const struct {
    const char *line;
    ulpian_role role;
    int64_t extent, inner, first, last, step;
    const char *pattern;
} patterns[] = {
    {"layernorm.fwd x=20x67", ULPIAN_Y, 67, 1, 64, 66, 1, "all of the last 3 columns"},
    {"rmsnorm.fwd x=70000x2", ULPIAN_Y, 70000, 2, 65536, 69999, 1, "every row from 65536 on"},
    {"contraction a=8x5x3 b=8x3x7", ULPIAN_D, 8, 35, 1, 7, 1, "all of batches 1 to 7"},
    {"batchnorm.infer x=4x9x3x3 layout=nhwc", ULPIAN_Y, 9, 9, 5, 5, 1, "all of channel 5"},
    {"rmsnorm.fwd x=6x32 y.strides=-40,-1", ULPIAN_Y, 32, 1, 3, 31, 4, "all of columns where index % 4 = 3"},
    {"rmsnorm.fwd x=2x10x16", ULPIAN_Y, 20, 16, 2, 13, 11, "all of rows 2 and 13"},
    {"rmsnorm.fwd x=6x32", ULPIAN_Y, 192, 1, 77, 77, 1, "a single element"},
    {"rmsnorm.fwd x=6x32", ULPIAN_Y, 1, 1, 0, 0, 1, "everywhere"},
};

START_TEST(the_pattern_is_put_in_words_and_noise_has_no_cause) {
    const ulpian_tensor *t = right(patterns[_i].line, patterns[_i].role);
    int64_t spoilt = 0;
    for (int64_t p = 0; p < ulpian_tensor_elements(t); p++) {
        const int64_t index = p / patterns[_i].inner % patterns[_i].extent, past = index - patterns[_i].first;
        if (past < 0 || index > patterns[_i].last || past % patterns[_i].step) continue;
        change(t, p, 1, noise(p));
        spoilt++;
    }
    ck_assert_str_eq(diagnose(NULL), "");
    ck_assert_int_eq(diagnosis.mismatch_count, 1);
    const ulpian_mismatch *mismatch = diagnosis.mismatches;
    ck_assert_str_eq(mismatch->pattern, patterns[_i].pattern);
    ck_assert_int_eq(mismatch->failed, spoilt);
    int64_t counts[2] = {0};
    for (int bin = 0; bin < ULPIAN_BINS; bin++)
        counts[bin >= ULPIAN_PASSING_BINS] += mismatch->histogram[bin];
    ck_assert_int_eq(counts[1], spoilt);
    ck_assert_int_eq(counts[0], mismatch->elements - spoilt);
}

START_TEST(one_bad_element_in_millions_is_found_and_drawn) {
    const ulpian_tensor *y = right("batchnorm.train x=5x7x300x200 layout=nhwc", ULPIAN_Y);
    const int64_t position = ((INT64_C(3) * 7 + 4) * 300 + 250) * 200 + 17;
    const double expected = ulpian_load(y, ulpian_tensor_offset(y, position));
    change(y, position, 1, 0.5);
    diagnose(NULL);
    const ulpian_mismatch *mismatch = diagnosis.mismatches;
    ck_assert_int_eq(mismatch->worst_count, 1);
    ck_assert_mem_eq(mismatch->worst->index, ((int64_t[]){3, 4, 250, 17}), 4 * sizeof(int64_t));
    ck_assert_double_eq_tol(mismatch->worst->expected, expected, 1e-6);
    ck_assert_double_eq_tol(mismatch->worst->ulps * ulpian_ulp(ULPIAN_F32, expected), 0.5, 1e-6);
    const ulpian_heat_map *heat = &mismatch->heat;
    ck_assert_int_eq(heat->split, 2);
    for (int row = 0; row < heat->rows; row++)
        for (int column = 0; column < heat->columns; column++)
            ck_assert_int_eq(heat->cells[row][column] > ULPIAN_GRADE_LIMIT,
                             row == (3 * 7 + 4) / heat->row_step &&
                                 column == (250 * 200 + 17) / heat->column_step);
    static char text[ULPIAN_DIAGNOSIS_TEXT];
    ulpian_diagnosis_format(&diagnosis, ULPIAN_SHOW_HEAT_MAP, 0, text, sizeof text);
    const char *map = strstr(text, "NaN or inf)\n");
    ck_assert(strstr(map, ".5.") || strstr(map, ".4."));
}

START_TEST(a_constant_factor_or_offset_is_measured) {
    const ulpian_tensor *d =
        right(_i < 2 ? "contraction a=9x20 b=20x11" : "contraction a=9x20 b=20x11 dtype=bf16", ULPIAN_D);
    for (int64_t p = 0; p < 99; p++)
        change(d, p, _i % 2 ? 1 : 0.125, _i % 2 ? 40 : 0);
    ck_assert_str_eq(diagnose(NULL), _i % 2 ? "constant-offset" : "constant-factor");
    const char *number = strpbrk(diagnosis.causes[0].summary, "034");
    ck_assert_double_eq_tol(strtod(number, NULL) / (_i % 2 ? 40 : 0.125), 1, 0.01);
}

START_TEST(a_wrong_statistic_comes_before_y) {
    right("layernorm.fwd x=8x64 data=tiny", ULPIAN_Y);
    ulpian_problem other = problem;
    other.desc.eps = 1e-6;
    ASSERT_OK(ulpian_reference(&other, NULL, &error));
    ck_assert_str_eq(diagnose(NULL), "wrong-eps");
    ck_assert_ptr_nonnull(strstr(diagnosis.causes[0].summary, "eps is 1e-06"));
    ck_assert_int_eq(diagnosis.mismatch_count, 2);
    ck_assert_int_eq(diagnosis.mismatches[0].role, ULPIAN_RSTD);
}

START_TEST(a_pass_needs_no_diagnosis_and_a_rule_may_be_too_tight) {
    const ulpian_tensor *y = right("layernorm.fwd x=8x64", ULPIAN_Y);
    change(y, 5, 1 + 0x1p-23, 0);
    ck_assert_str_eq(diagnose(NULL), "");
    ck_assert_int_eq(diagnosis.mismatch_count, 0);
    const ulpian_options exact = {.rule = {.kind = ULPIAN_RULE_CLOSE}};
    ck_assert_str_eq(diagnose(&exact), "rule-too-tight");
    for (int64_t p = 0; p < ulpian_tensor_elements(y); p++)
        change(y, p, 3, 0);
    ck_assert_str_eq(diagnose(&exact), "constant-factor");
}

START_TEST(under_a_rule_the_counts_are_the_rules) {
    static const char *const RULES[] = {"atol=0.01", "ulp=0", "nrms=1e-9", "hipdnn"};
    const ulpian_tensor *y = right("layernorm.fwd x=30x40 y.strides=-1,30", ULPIAN_Y);
    for (int64_t p = 0; p < ulpian_tensor_elements(y); p++)
        change(y, p, p % 3 ? 1 : 1 + 0x1p-23, p < 40 ? 0.1 : p % 7 ? 0 : 1e-3);
    change(y, 3, NAN, 0);
    ulpian_options options = {0};
    ulpian_result result;
    ASSERT_OK(ulpian_rule_parse(RULES[_i], &options.rule, &error));
    ASSERT_OK(ulpian_check(&problem, &options, &result, &error));
    diagnose(&options);
    ck_assert_int_eq(diagnosis.mismatch_count, 1);
    ck_assert_int_eq(diagnosis.mismatches[0].failed, result.outputs[ULPIAN_Y].failed);
    ck_assert_int_eq(diagnosis.mismatches[0].histogram[ULPIAN_BINS - 1], 1);
    if (_i == 0) ck_assert_str_eq(diagnosis.mismatches[0].pattern, "all of row 0; 1 NaN");
}
END_TEST

START_TEST(text_is_cut_short_like_snprintf) {
    change(right("rmsnorm.fwd x=40x70", ULPIAN_Y), 9, 1, 1);
    diagnose(NULL);
    for (int i = 0; i <= ULPIAN_MAX_CAUSES; i++)
        ulpian_diagnosis_add_cause(&diagnosis, i ? "newer" : "oldest", "100%s", "");
    static char whole[ULPIAN_DIAGNOSIS_TEXT], start[10];
    const size_t length = ulpian_diagnosis_format(&diagnosis, ~0U, 2, whole, sizeof whole);
    ck_assert_uint_eq(length, strlen(whole));
    ck_assert_ptr_nonnull(strstr(whole, "cause: 100%s [newer]"));
    ck_assert_ptr_null(strstr(whole, "oldest"));
    ck_assert_uint_eq(ulpian_diagnosis_format(&diagnosis, ~0U, 2, start, sizeof start), length);
    ck_assert_str_eq(start, "  cause: ");
    ck_assert_uint_eq(ulpian_diagnosis_format(&diagnosis, ~0U, 2, NULL, 0), length);
    ASSERT_REFUSED(ulpian_diagnose(&problem, NULL, NULL, &diagnosis, &error), "needs");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("diagnosis");
    TCase *all = tcase_create("all");
    tcase_add_checked_fixture(all, NULL, release);
    tcase_add_test(all, the_model_without_a_fault_is_the_reference);
    tcase_add_loop_test(all, the_pattern_is_put_in_words_and_noise_has_no_cause, 0,
                        sizeof patterns / sizeof *patterns);
    tcase_add_test(all, one_bad_element_in_millions_is_found_and_drawn);
    tcase_add_loop_test(all, a_constant_factor_or_offset_is_measured, 0, 4);
    tcase_add_test(all, a_wrong_statistic_comes_before_y);
    tcase_add_test(all, a_pass_needs_no_diagnosis_and_a_rule_may_be_too_tight);
    tcase_add_loop_test(all, under_a_rule_the_counts_are_the_rules, 0, 4);
    tcase_add_test(all, text_is_cut_short_like_snprintf);
    suite_add_tcase(suite, all);
    return suite;
}
