/* The edges of the rule that judges an element, and the parts of a verdict that look at all elements
 * together. */
#include "tests/suite.h"

#include <math.h>
#include <stdlib.h>

static ulpian_error error;
static ulpian_result result;

static ulpian_tensor matrix(void *data, ulpian_dtype dtype, int64_t rows, int64_t columns) {
    return ulpian_tensor_packed(data, dtype, 2, (int64_t[]){rows, columns}, ULPIAN_ROW_MAJOR);
}

static ulpian_verdict verdict_of(const ulpian_desc *desc, const char *contract_text, ulpian_options options) {
    ulpian_problem problem;
    ASSERT_OK(ulpian_validate(desc, &problem, &error));
    ulpian_contract contract = ulpian_contract_default(&problem);
    ASSERT_OK(ulpian_contract_apply(&contract, &problem, contract_text, &error));
    options.contract = &contract;
    ASSERT_OK(ulpian_check(&problem, &options, &result, &error));
    return result.verdict;
}

/* Whether `got` passes as a copy of `value` into `dtype`, where the bound is far below the type's last place.
 */
static bool passes(ulpian_dtype dtype, double value, double got, const char *contract) {
    double stored;
    ulpian_desc desc;
    ulpian_desc_init(&desc, ULPIAN_CONTRACTION);
    strcpy(desc.eq, "ij->ij"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    desc.t[ULPIAN_A] = matrix(&value, ULPIAN_F64, 1, 1);
    desc.t[ULPIAN_D] = matrix(&stored, dtype, 1, 1);
    ulpian_store(&desc.t[ULPIAN_D], 0, got);
    return verdict_of(&desc, contract, (ulpian_options){0}) == ULPIAN_PASS;
}

static const struct {
    ulpian_dtype dtype;
    bool passes;
    double value, got;
    const char *contract;
} EDGES[] = {
    {ULPIAN_BF16, true, 256.9, 256, ""},
    {ULPIAN_BF16, false, 257.1, 256, ""},
    /* The gap below a power of two is half the gap above it. */
    {ULPIAN_BF16, true, 255.6, 256, ""},
    {ULPIAN_BF16, false, 255.4, 256, ""},
    {ULPIAN_BF16, false, -255.4, -256, ""},
    {ULPIAN_BF16, true, 257.9, 256, "rounding=truncate"},
    {ULPIAN_BF16, false, 258.1, 256, "rounding=truncate"},
    {ULPIAN_F16, true, 65519, 65504, ""},
    {ULPIAN_F16, false, 65519, INFINITY, ""},
    {ULPIAN_F16, true, 65521, INFINITY, ""},
    {ULPIAN_F16, false, 65521, -INFINITY, ""},
    {ULPIAN_F16, false, 65521, 65504, ""},
    {ULPIAN_F16, false, 1e6, NAN, ""},
    {ULPIAN_F16, true, 1e6, 65504, "rounding=truncate"},
    {ULPIAN_F16, true, 2e-8, 0, ""},
    {ULPIAN_F16, false, 3e-5, 0, ""},
    {ULPIAN_F16, true, 3e-5, 0, "flush=all"},
    {ULPIAN_F16, false, 7e-5, 0, "flush=all"},
    {ULPIAN_F32, false, 1, NAN, ""},
    {ULPIAN_F32, false, 0, NAN, ""},
    {ULPIAN_F32, true, NAN, NAN, ""},
    {ULPIAN_F32, false, NAN, 1, ""},
    {ULPIAN_F32, false, NAN, INFINITY, ""},
    {ULPIAN_F32, true, INFINITY, INFINITY, ""},
    {ULPIAN_F32, false, INFINITY, -INFINITY, ""},
    {ULPIAN_F32, false, INFINITY, NAN, ""},
    {ULPIAN_F32, false, 1e60, NAN, ""},
    {ULPIAN_F32, false, 1e60, NAN, "arithmetic=f32"},
    {ULPIAN_F32, true, 1e60, INFINITY, "arithmetic=f32"},
};

START_TEST(edges_of_rounding) {
    ck_assert_msg(passes(EDGES[_i].dtype, EDGES[_i].value, EDGES[_i].got, EDGES[_i].contract) ==
                      EDGES[_i].passes,
                  "%g for %g under '%s'", EDGES[_i].got, EDGES[_i].value, EDGES[_i].contract);
}

START_TEST(a_norm_keeps_the_nan_and_the_sign_of_its_input) {
    float x[] = {1, NAN};
    float y[] = {NAN, NAN};
    ulpian_desc desc;
    ulpian_desc_init(&desc, ULPIAN_LAYERNORM_FWD);
    desc.t[ULPIAN_X] = matrix(x, ULPIAN_F32, 1, 2);
    desc.t[ULPIAN_Y] = matrix(y, ULPIAN_F32, 1, 2);
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_PASS);
    ck_assert(result.vacuous);
    y[0] = INFINITY;
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_WRONG);

    float mean[] = {0, 0};
    float rstd[] = {1, 1};
    desc.op = ULPIAN_BATCHNORM_INFER;
    desc.t[ULPIAN_MEAN] = matrix(mean, ULPIAN_F32, 1, 2);
    desc.t[ULPIAN_RSTD] = matrix(rstd, ULPIAN_F32, 1, 2);
    x[0] = INFINITY;
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_PASS);
    y[0] = -INFINITY;
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_WRONG);
}

enum { SIDE = 16, DEPTH = 4096 };
static float a[SIDE][DEPTH], b[DEPTH][SIDE], d[SIDE][SIDE];

static ulpian_desc product(ulpian_fill_spec left, ulpian_fill_spec right) {
    ulpian_desc desc;
    ulpian_desc_init(&desc, ULPIAN_CONTRACTION);
    desc.t[ULPIAN_A] = matrix(a, ULPIAN_F32, SIDE, DEPTH);
    desc.t[ULPIAN_B] = matrix(b, ULPIAN_F32, DEPTH, SIDE);
    desc.t[ULPIAN_D] = matrix(d, ULPIAN_F32, SIDE, SIDE);
    right.seed = 1;
    ASSERT_OK(ulpian_fill(NULL, &desc.t[ULPIAN_A], &left, &error));
    ASSERT_OK(ulpian_fill(NULL, &desc.t[ULPIAN_B], &right, &error));
    return desc;
}

typedef enum { SERIAL, TF32, TRUNCATING, LOSES_A_TERM } method;

static void multiply(method how) {
    for (int i = 0; i < SIDE * SIDE; i++) {
        float sum = 0;
        for (int k = how == LOSES_A_TERM; k < DEPTH; k++) {
            const double left = a[i / SIDE][k];
            const double exact = sum + (how == TF32 ? ulpian_round(ULPIAN_F16, left) : left) * b[k][i % SIDE];
            sum = (float)exact;
            if (how == TRUNCATING && fabsf(sum) > fabs(exact)) sum = nextafterf(sum, 0);
        }
        d[i / SIDE][i % SIDE] = sum;
    }
}

static const ulpian_fill_spec UNIFORM = {.spread = 1};

START_TEST(random_signs_tighten_the_bound) {
    const ulpian_desc desc = product(UNIFORM, UNIFORM);
    multiply(SERIAL);
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_PASS);
    multiply(TF32);
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_IMPRECISE);
    ck_assert_int_eq(verdict_of(&desc, "tf32", (ulpian_options){0}), ULPIAN_PASS);
}

START_TEST(but_only_where_the_data_bears_them_out) {
    const ulpian_desc desc = product(UNIFORM, (ulpian_fill_spec){ULPIAN_CONSTANT, .spread = 1});
    for (int i = 0; i < SIDE * DEPTH; i++)
        a[i / DEPTH][i % DEPTH] = i % DEPTH < DEPTH / 2 ? 0.7F : -0.71F;
    multiply(SERIAL);
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_PASS);
    const double if_random = 0x1p-24 * (4 + 4 * sqrt(DEPTH)) * (0.005 * DEPTH + 0.71 * sqrt(DEPTH));
    ck_assert_double_gt(fabs(d[0][0] - ((double)0.7F - 0.71F) * DEPTH / 2), if_random);
}

START_TEST(integers_leave_no_slack) {
    const ulpian_fill_spec integers = {ULPIAN_INTEGERS, .spread = 1, .density = 1};
    const ulpian_desc desc = product(integers, integers);
    const ulpian_options vouched = {.integer_data = true};
    multiply(SERIAL);
    ck_assert_int_eq(verdict_of(&desc, "", vouched), ULPIAN_PASS);
    d[3][5] += 0x1p-12F;
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_PASS);
    ck_assert_int_eq(verdict_of(&desc, "", vouched), ULPIAN_WRONG);
    multiply(LOSES_A_TERM);
    ck_assert_int_eq(verdict_of(&desc, "", vouched), ULPIAN_WRONG);
    ck_assert_int_eq(result.outputs[ULPIAN_D].failed, (int64_t)SIDE * SIDE);
}

START_TEST(errors_that_lean_toward_zero_fail) {
    const ulpian_fill_spec positive = {.centre = 0.75, .spread = 0.25};
    const ulpian_desc desc = product(positive, positive);
    const ulpian_options vouched = {.random_data = true};
    multiply(SERIAL);
    ck_assert_int_eq(verdict_of(&desc, "", vouched), ULPIAN_PASS);
    multiply(TRUNCATING);
    ck_assert_int_eq(verdict_of(&desc, "", vouched), ULPIAN_IMPRECISE);
    ck_assert_int_eq(verdict_of(&desc, "matrix-unit", vouched), ULPIAN_PASS);

    ulpian_problem problem;
    ASSERT_OK(ulpian_validate(&desc, &problem, &error));
    ASSERT_OK(ulpian_reference(&problem, NULL, &error));
    for (int i = 0; i < SIDE * SIDE; i++)
        d[i / SIDE][i % SIDE] *= 1 - 0x1p-24F * 50;
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_PASS);
    ck_assert_int_eq(verdict_of(&desc, "", vouched), ULPIAN_IMPRECISE);
    ck_assert(result.outputs[ULPIAN_D].biased && result.outputs[ULPIAN_D].failed == 0);
}

START_TEST(grades_follow_the_stored_bounds) {
    static double bounds[SIDE][SIDE];
    static uint8_t map[SIDE][SIDE];
    const ulpian_desc desc = product(UNIFORM, UNIFORM);
    ulpian_problem problem;
    ASSERT_OK(ulpian_validate(&desc, &problem, &error));
    ASSERT_OK(ulpian_reference(&problem, &(ulpian_options){.bounds[ULPIAN_D] = bounds[0]}, &error));
    d[1][2] += (float)(0.45 * bounds[1][2]);
    d[3][4] -= (float)(3.8 * bounds[3][4]);
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){0}), ULPIAN_IMPRECISE);
    /* A near miss has its terms examined, which widens the bounds a little. */
    const double widening = result.outputs[ULPIAN_D].bound / bounds[3][4];
    ck_assert(widening > 1 && widening < 2);
    ck_assert_double_eq_tol(result.outputs[ULPIAN_D].ratio * widening, 3.8, 0.02);
    d[5][6] = NAN;
    ck_assert_int_eq(verdict_of(&desc, "", (ulpian_options){.maps[ULPIAN_D] = (uint8_t *)map}), ULPIAN_WRONG);
    ck_assert_int_eq(map[0][0], 0);
    ck_assert_int_eq(map[1][2], ULPIAN_GRADE_LIMIT - 4);
    ck_assert_int_eq(map[3][4], ULPIAN_GRADE_LIMIT + 8);
    ck_assert_int_eq(map[5][6], ULPIAN_GRADE_SPECIAL);
}

/* An engine works on whole vectors. What fills them up must not count as allowed error. */
START_TEST(a_lone_small_output_is_not_vacuous) {
    ck_assert(passes(ULPIAN_F16, 0x1p-22, 0x1p-22, ""));
    ck_assert_double_eq_tol(result.outputs[ULPIAN_D].looseness, 0x1p-25 / 0x1p-22, 1e-6);
    ck_assert(!result.vacuous);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("judge");
    TCase *tests = tcase_create("judge");
    tcase_add_loop_test(tests, edges_of_rounding, 0, sizeof EDGES / sizeof EDGES[0]);
    tcase_add_test(tests, a_norm_keeps_the_nan_and_the_sign_of_its_input);
    tcase_add_test(tests, random_signs_tighten_the_bound);
    tcase_add_test(tests, but_only_where_the_data_bears_them_out);
    tcase_add_test(tests, integers_leave_no_slack);
    tcase_add_test(tests, errors_that_lean_toward_zero_fail);
    tcase_add_test(tests, grades_follow_the_stored_bounds);
    tcase_add_test(tests, a_lone_small_output_is_not_vacuous);
    suite_add_tcase(suite, tests);
    return suite;
}
