/* Tiled products on the GPU against the CPU, on cases picked for each path of the kernel. */
#include "tests/oracle/layouts.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <ulpian/case.h>

static const char *const cases[] = {
    /* Vectors along each axis of each tensor, in each type. */
    "a=132x72 b=72x68",
    "a=132x72 b=72x68 dtype=bf16",
    "a=132x72 b=72x68 dtype=f16 alpha=-0.3",
    "eq=km,nk->mn a=80x68 b=36x80",
    "eq=km,nk->nm a=80x136 b=36x80 dtype=bf16 d.dtype=f32",
    "a=136x20 b=20x24 dtype=f16 d.layout=column-major",
    /* Each reason for no vectors. The gaps hold NaN. */
    "a=131x67 b=67x37",
    "a=64x24 b=24x32 pad=1 dtype=bf16",
    "a=64x24 b=24x32 a.offset=1 b.offset=2 d.offset=3 dtype=f16",
    "a=64x22 b=22x30 pad=2",
    "a=64x24 b=24x32 a.strides=-24,-1 b.strides=0,1 d.strides=-32,1",
    /* Modes that change places, whole or in runs, and sides that do. */
    "eq=efbad,cf->abcde a=16x5x2x2x24 b=12x5",
    "eq=dbea,ec->abcd a=7x2x9x27 b=9x6",
    "eq=dega,gfbc->abcdef a=2x5x6x8 b=6x20x2x3",
    "eq=mkl,nlk->mn a=20x6x16 b=12x16x6",
    /* More tiles than blocks, more than one band of them, and a split depth. */
    "a=140x12x4 b=140x4x12",
    "a=1160x4 b=4x100",
    "a=20x1100 b=1100x24",
    "a=20x1100 b=1100x24 beta=1 dtype=bf16",
    /* Elements that are not ordinary. */
    "a=68x24 b=24x36 beta=-0.7",
    "a=68x24 b=24x36 beta=2 c.layout=column-major c.dtype=f16",
    "a=68x24 b=24x36 beta=1 c.dtype=f64",
    "a=68x24 b=24x36 d.dtype=f64",
    "a=68x24 b=24x36 data=exact",
    "a=68x24 b=24x36 data=exact:0.1",
    "a=68x24 b=24x36 data=special",
    "a=68x24 b=24x36 data=special beta=1",
    "a=68x24 b=24x36 alpha=0",
    "a=68x24 b=24x36 alpha=2.1e37",
    "a=36x300 b=300x20 data=positive",
    /* Squares out of the range of bf16, and other work for the plain tile. */
    "a=132x24 b=24x68 a.data=uniform:1e25 b.data=uniform:1e-25",
    "a=132x24 b=24x68 a.data=uniform:1e-25 b.data=uniform:1e25",
    "a=68x24 b=24x36 data=uniform:1e-12",
    "a=131x37 b=37x67 dtype=f64",
    "a=20x1100 b=1100x24 dtype=f64",
    "eq=mk,kn,kn->mn a=20x37 b=37x70 b2=37x70",
};

static const ulpian_device cpu = {0};
static ulpian_device gpu;

/* One problem, with its tensors on both devices. */
typedef struct {
    ulpian_plan plan;
    buffer here[ULPIAN_ROLES], there[ULPIAN_ROLES];
} twins;

static ulpian_problem problem_in(const twins *t, const buffer *buffers) {
    ulpian_problem problem = t->plan.problem;
    FOR_ROLES(role, problem.inputs | problem.outputs) {
        problem.desc.t[role] = buffers[role].tensor;
    }
    return problem;
}

static void make_twins(twins *t, const char *keys) {
    char line[256];
    ulpian_error error;
    snprintf(line, sizeof line, "contraction %s", keys);
    ASSERT_OK(ulpian_plan_from_line(line, &t->plan, &error));
    const uint32_t roles = t->plan.problem.inputs | t->plan.problem.outputs;
    FOR_ROLES(role, roles) {
        buffer *b = &t->here[role];
        *b = (buffer){cpu, t->plan.problem.desc.t[role], NULL, t->plan.blocks[role].bytes};
        ASSERT_OK(ulpian_alloc(&cpu, b->bytes, (void **)&b->memory, &error));
        memset(b->memory, 0xFF, b->bytes);
        b->tensor.data = b->memory + t->plan.blocks[role].origin;
    }
    const ulpian_problem problem = problem_in(t, t->here);
    ASSERT_OK(ulpian_plan_fill(&t->plan, &problem, 1, &cpu, &error));
    FOR_ROLES(role, roles) {
        t->there[role] = buffer_copy(&t->here[role], &gpu);
    }
}

static void free_twins(twins *t) {
    FOR_ROLES(role, t->plan.problem.inputs | t->plan.problem.outputs) {
        buffer_free(&t->here[role]);
        buffer_free(&t->there[role]);
    }
}

static void compute(const twins *t, const buffer *buffers) {
    const ulpian_problem problem = problem_in(t, buffers);
    ulpian_error error;
    ASSERT_OK(ulpian_reference(&problem, &(ulpian_options){.device = buffers[ULPIAN_D].device}, &error));
}

static ulpian_output_result check(const twins *t, const buffer *buffers) {
    const ulpian_problem problem = problem_in(t, buffers);
    const ulpian_options options = {.device = buffers[ULPIAN_D].device, .integer_data = t->plan.integer_data};
    ulpian_result result;
    ulpian_error error;
    ASSERT_OK(ulpian_check(&problem, &options, &result, &error));
    return result.outputs[ULPIAN_D];
}

static void copy_d(const buffer *to, const buffer *from) {
    ulpian_error error;
    ASSERT_OK(ulpian_memcpy(&gpu, to[ULPIAN_D].memory, from[ULPIAN_D].memory, to[ULPIAN_D].bytes, &error));
}

static int64_t count_written(const buffer *b) {
    const size_t size = ulpian_dtype_size(b->tensor.dtype);
    int64_t written = 0;
    for (size_t at = 0; at < b->bytes; at += size)
        written += memcmp(b->memory + at, &(int64_t){-1}, size) != 0;
    return written;
}

START_TEST(the_reference_is_right_and_writes_nothing_else) {
    static twins t;
    make_twins(&t, cases[_i]);
    compute(&t, t.there);
    copy_d(t.here, t.there);
    const ulpian_output_result d = check(&t, t.here);
    const bool sharp = t.here[ULPIAN_D].tensor.dtype != ULPIAN_F64;
    ck_assert_msg(d.failed == 0 && (!sharp || d.ratio < 1e-6), "%s: ratio %g", cases[_i], d.ratio);
    ck_assert_msg(count_written(&t.here[ULPIAN_D]) == d.elements, "%s: other elements were written",
                  cases[_i]);
    free_twins(&t);
}
END_TEST

/* The GPU knows each bound to 0.4%. */
static bool near(double a, double b) {
    return a == b || fabs(a - b) <= 0.005 * fabs(b);
}

static ulpian_output_result assert_same_findings(const twins *t, const char *name) {
    copy_d(t->there, t->here);
    const ulpian_output_result a = check(t, t->there), b = check(t, t->here);
    ck_assert_msg(a.verdict == b.verdict && a.zeros == b.zeros && near((double)a.failed, (double)b.failed) &&
                      near((double)a.unjudged, (double)b.unjudged),
                  "%s: %" PRId64 " fail and %" PRId64 " are unjudged, against %" PRId64 " and %" PRId64, name,
                  a.failed, a.unjudged, b.failed, b.unjudged);
    ck_assert_msg(near(a.looseness, b.looseness), "%s: looseness %g against %g", name, a.looseness,
                  b.looseness);
    /* In f64 the two references themselves differ by a part of the bound. */
    if (t->here[ULPIAN_D].tensor.dtype == ULPIAN_F64) return a;
    ck_assert_msg(near(a.ratio, b.ratio) && fabs(a.bias - b.bias) <= 0.005 * fabs(b.bias) + 1e-4 &&
                      near((double)a.rounded, (double)b.rounded),
                  "%s: ratio %g, bias %g and %" PRId64 " rounded, against %g, %g and %" PRId64, name, a.ratio,
                  a.bias, a.rounded, b.ratio, b.bias, b.rounded);
    return a;
}

START_TEST(a_check_finds_what_the_cpu_finds) {
    static twins t;
    make_twins(&t, cases[_i]);
    compute(&t, t.here);
    const ulpian_tensor *d = &t.here[ULPIAN_D].tensor;
    const int64_t elements = ulpian_tensor_elements(d);
    rng r = {_i};
    /* One f32 step here and there: mostly within the bound, but not correctly rounded. */
    for (int64_t i = 0; i < elements && d->dtype == ULPIAN_F32; i += rng_range(&r, 1, 5))
        ulpian_store(d, offset_at(d, i), nextafterf((float)ulpian_load(d, offset_at(d, i)), 0));
    const ulpian_output_result before = assert_same_findings(&t, cases[_i]);

    const int64_t last = offset_at(d, elements - 1);
    ulpian_store(d, last, isfinite(ulpian_load(d, last)) ? NAN : 1);
    const ulpian_output_result after = assert_same_findings(&t, cases[_i]);
    ck_assert_msg(after.verdict == ULPIAN_WRONG || before.unjudged > 0, "%s: the last element escapes",
                  cases[_i]);
    free_twins(&t);
}
END_TEST

Suite *test_suite(void) {
    gpu = require_gpu();
    Suite *suite = suite_create("gpu products");
    TCase *tcase = tcase_create("products");
    tcase_add_loop_test(tcase, the_reference_is_right_and_writes_nothing_else, 0,
                        sizeof cases / sizeof *cases);
    tcase_add_loop_test(tcase, a_check_finds_what_the_cpu_finds, 0, sizeof cases / sizeof *cases);
    suite_add_tcase(suite, tcase);
    return suite;
}
