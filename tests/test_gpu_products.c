/* Products on the GPU against the CPU, on cases picked for each path of the kernels. CK_RUN_CASE picks
 * small or large. */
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
    "a=140x12x68 b=140x68x12",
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
    /* Short sums that take no tiles, with whole and partial packets. */
    "a=700x16x16 b=700x16x16",
    "a=701x5x7 b=701x7x3 dtype=bf16 beta=0.5 c.dtype=f32",
    "a=300x9x64 b=64x11 dtype=f16 pad=1 d.layout=column-major",
    "a=300x12x4 b=300x4x12 a.dtype=bf16 data=special",
    "eq=bkml,lbnk->nbm a=150x3x10x5 b=5x150x9x3 dtype=f64",
    "eq=ij,ji,j->ij a=301x173 b=173x301 b2=173",
    "eq=ijk->ki a=211x6x97",
    /* Long sums that the emulation takes in several launches, cut along one axis of d and along two. */
    "eq=ab,bc,cd->ad a=701x41 b=41x53 b2=53x3 beta=0.5 d.strides=-4,1",
    "eq=ab,bc,cd->ad a=3x301 b=301x1003 b2=1003x9 dtype=bf16 d.layout=column-major",
};

/* Products that go by residues on an H100, beside those that do in the emulation. */
static const struct {
    const char *real, *emulated, *keys;
} large_cases[] = {
    {"a=3204x3300 b=3300x3076", "a=204x200 b=200x196", ""},
    {"a=2x2501x2603 b=2603x2505", "a=2x131x203 b=203x161", "dtype=bf16 beta=-0.7 alpha=3"},
    {"a=2500x2600 b=2600x2500", "a=140x200 b=200x260", "data=constant d.dtype=f64"},
    {"a=2500x2600 b=2600x2500", "a=140x200 b=200x260", "data=exact d.layout=column-major"},
    /* Several regions each way. */
    {"a=8100x2100 b=2100x7900", "a=700x100 b=100x600", "data=exact a.data=uniform dtype=f16"},
    /* Data that the other ways must take after all. */
    {"a=2x2500x2600 b=2600x2500", "a=2x140x200 b=200x160", "data=special"},
    {"a=2500x2600 b=2600x2500", "a=140x200 b=200x160", "dtype=bf16 data=uniform:1e-14"},
};

enum {
    SMALL_CASES = sizeof cases / sizeof *cases,
    CASES = SMALL_CASES + sizeof large_cases / sizeof *large_cases
};

static bool emulated;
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

static void make_twins(twins *t, int index) {
    char line[256];
    ulpian_error error;
    const int large = index - SMALL_CASES;
    if (large < 0)
        snprintf(line, sizeof line, "contraction %s", cases[index]);
    else
        snprintf(line, sizeof line, "contraction %s %s",
                 emulated ? large_cases[large].emulated : large_cases[large].real, large_cases[large].keys);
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

static void copy(const buffer *to, const buffer *from, ulpian_role role) {
    ulpian_error error;
    ASSERT_OK(ulpian_memcpy(&gpu, to[role].memory, from[role].memory, to[role].bytes, &error));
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
    make_twins(&t, _i);
    compute(&t, t.there);
    copy(t.here, t.there, ULPIAN_D);
    const ulpian_output_result d = check(&t, t.here);
    const bool sharp = t.here[ULPIAN_D].tensor.dtype != ULPIAN_F64;
    ck_assert_msg(d.failed == 0 && (!sharp || d.ratio < 1e-6), "%s: ratio %g", t.plan.line, d.ratio);
    ck_assert_msg(count_written(&t.here[ULPIAN_D]) == d.elements, "%s: other elements were written",
                  t.plan.line);
    free_twins(&t);
}
END_TEST

/* The GPU knows each bound to 0.4%. */
static bool near(double a, double b) {
    return a == b || fabs(a - b) <= 0.005 * fabs(b);
}

static ulpian_output_result assert_same_findings(const twins *t) {
    const char *name = t->plan.line;
    copy(t->there, t->here, ULPIAN_D);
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
    make_twins(&t, _i);
    compute(&t, t.here);
    const ulpian_tensor *d = &t.here[ULPIAN_D].tensor;
    const int64_t elements = ulpian_tensor_elements(d);
    rng r = {_i};
    /* One f32 step here and there: mostly within the bound, but not correctly rounded. */
    for (int64_t i = 0; i < elements && d->dtype == ULPIAN_F32; i += rng_range(&r, 1, 5))
        ulpian_store(d, offset_at(d, i), nextafterf((float)ulpian_load(d, offset_at(d, i)), 0));
    const ulpian_output_result before = assert_same_findings(&t);

    const int64_t last = offset_at(d, elements - 1);
    ulpian_store(d, last, isfinite(ulpian_load(d, last)) ? NAN : 1);
    const ulpian_output_result after = assert_same_findings(&t);
    ck_assert_msg(after.verdict == ULPIAN_WRONG || before.unjudged > 0, "%s: the last element escapes",
                  t.plan.line);
    if (before.failed == 0 && after.failed == 1)
        for (int i = 0; i < d->rank; i++)
            ck_assert_int_eq(after.index[i], d->dims[i] - 1);
    free_twins(&t);
}
END_TEST

/* 2^60 + 1 + ... + 1 - 2^60, where float64 would lose the ones. This also shows that residues are in use. */
START_TEST(a_large_product_is_exact) {
    static twins t;
    make_twins(&t, SMALL_CASES + 2);
    const ulpian_tensor *a = &t.here[ULPIAN_A].tensor, *b = &t.here[ULPIAN_B].tensor,
                        *d = &t.here[ULPIAN_D].tensor;
    const int64_t depth = a->dims[1], columns = b->dims[1];
    for (int64_t i = 0; i < ulpian_tensor_elements(a); i++)
        ulpian_store(a, i, i % depth == 0 || i % depth == depth - 1 ? 0x1p30 : 1);
    for (int64_t i = 0; i < ulpian_tensor_elements(b); i++)
        ulpian_store(b, i, i < columns ? 0x1p30 : i / columns == depth - 1 ? -0x1p30 : 1);
    copy(t.there, t.here, ULPIAN_A);
    copy(t.there, t.here, ULPIAN_B);
    compute(&t, t.there);
    copy(t.here, t.there, ULPIAN_D);
    int64_t exact = 0;
    for (int64_t i = 0; i < ulpian_tensor_elements(d); i++)
        exact += ulpian_load(d, i) == (double)(depth - 2);
    ck_assert_int_eq(exact, ulpian_tensor_elements(d));
    free_twins(&t);
}
END_TEST

Suite *test_suite(void) {
    gpu = require_gpu();
    ulpian_device_info info = {0};
    ulpian_device_query(&gpu, &info, NULL);
    emulated = strcmp(info.runtime, "emulation") == 0;
    Suite *suite = suite_create("gpu products");
    TCase *small = tcase_create("small"), *large = tcase_create("large");
    tcase_add_loop_test(small, the_reference_is_right_and_writes_nothing_else, 0, SMALL_CASES);
    tcase_add_loop_test(small, a_check_finds_what_the_cpu_finds, 0, SMALL_CASES);
    tcase_add_loop_test(large, the_reference_is_right_and_writes_nothing_else, SMALL_CASES, CASES);
    tcase_add_loop_test(large, a_check_finds_what_the_cpu_finds, SMALL_CASES, CASES);
    tcase_add_test(large, a_large_product_is_exact);
    suite_add_tcase(suite, small);
    /* Only Hopper has the instructions. */
    if (emulated || strstr(info.name, "NVIDIA H")) suite_add_tcase(suite, large);
    return suite;
}
