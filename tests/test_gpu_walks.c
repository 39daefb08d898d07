/*
 * The GPU against the CPU at the edges of each of its ways through a norm, on enough data that every block
 * goes round several times. Every figure of a result must agree, not only the verdict.
 */
#include "tests/oracle/layouts.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <ulpian/case.h>

/* x is as many of `shape` as make up the test's size. */
static const struct {
    const char *op, *shape, *rest, *contract;
} WALKS[] = {
    {"layernorm.fwd", "4096", "dtype=bf16", "strict"},
    {"layernorm.fwd", "4099", "dtype=f16 x.offset=3 y.pad=1", "strict"},
    {"layernorm.fwd", "768", "x.pad=256 data=offset var=auto", "strict"},
    {"layernorm.fwd", "32", "dtype=f16 scale.dtype=f32 data=sorted", "strict"},
    {"layernorm.fwd", "3", "pad=2 bias=none", "strict"},
    {"layernorm.fwd", "2051", "data=special y.offset=1", "strict"},
    {"rmsnorm.fwd", "12288", "dtype=bf16 scale=none", "strict"},
    {"rmsnorm.fwd", "37", "dtype=bf16 x.pad=200 data=exact bias=none", "strict"},
    {"layernorm.bwd", "4096", "dtype=f16", "strict"},
    {"layernorm.bwd", "4099", "dtype=bf16 dy.offset=5", "strict"},
    {"layernorm.bwd", "5120", "data=offset", "strict"},
    {"layernorm.bwd", "8192", "dtype=bf16", "strict"},
    {"layernorm.bwd", "7001", "dtype=f16 scale.dtype=f32 pad=2", "strict"},
    {"layernorm.bwd", "7000", "dscale=none dbias=none", "strict"},
    {"layernorm.bwd", "6001", "mean=none", "strict"},
    {"layernorm.bwd", "40000", "dtype=bf16", "strict"},
    {"rmsnorm.bwd", "700003", "", "strict"},
    {"layernorm.bwd", "700000", "dtype=bf16 dbias=none", "strict"},
    {"layernorm.bwd", "4100", "dtype=f16 mean=none", "strict"},
    {"layernorm.bwd", "768", "dy.pad=128 dx.pad=4 var=auto", "strict"},
    {"layernorm.bwd", "32", "dtype=bf16 data=exact", "strict"},
    {"layernorm.bwd", "1836", "mean=none rstd=none", "strict"}, /* fills an H100's shared memory */
    {"rmsnorm.bwd", "2560", "dtype=bf16 rstd=none dbias=none", "strict"},
    {"rmsnorm.bwd", "6", "dtype=f16 scale.dtype=f32", "strict"},
    {"rmsnorm.bwd", "130", "dscale=none dbias=none data=special", "strict"},
    {"batchnorm.infer", "64x7x7", "dtype=bf16 layout=nhwc act=relu", "strict"},
    {"batchnorm.train", "64x14x14", "dtype=f16 layout=nhwc", "strict"},
    {"batchnorm.train", "3x31x31", "layout=nhwc data=offset:10", "strict"},
    {"batchnorm.train", "24x28x28", "dtype=bf16", "strict"},
    {"batchnorm.bwd", "100x7x7", "layout=nhwc", "strict"},
    {"batchnorm.bwd", "40x7x7", "dtype=bf16", "strict"},
    {"layernorm.fwd", "640", "dtype=bf16 data=offset", "shifted"},
    {"rmsnorm.fwd", "1024", "dtype=f16 data=subnormal", "flush=all,rounding=truncate"},
    {"layernorm.bwd", "300", "dtype=bf16", "ftz"},
    {"layernorm.fwd", "500", "y.layout=column-major", "strict"},
    {"layernorm.bwd", "500", "dy.layout=column-major dtype=bf16", "strict"},
    {"batchnorm.train", "6x32x160", "y.layout=column-major", "strict"},
    {"batchnorm.bwd", "48x5x9", "layout=nhwc dy.layout=column-major dtype=bf16", "strict"},
    {"layernorm.fwd", "40x70", "x.layout=channel-last y.layout=column-major", "strict"},
    {"layernorm.fwd", "6x10x64", "x.strides=3840,64,384,1 dtype=bf16", "strict"},
    {"rmsnorm.bwd", "6x10x128", "dy.strides=7680,-128,768,1 dx.strides=7680,128,768,1", "strict"},
    {"layernorm.bwd", "6x10x50", "x.strides=3000,50,300,1 dy.strides=0,0,0,1", "strict"},
    {"layernorm.bwd", "2048", "dy.strides=0,1 dtype=f16", "strict"},
    {"batchnorm.bwd", "16x20x20", "act=relu dtype=f16", "strict"},
    /* An H100 parts these rows among two to eight blocks. */
    {"layernorm.fwd", "8192", "data=offset var=auto", "shifted"},
    {"layernorm.fwd", "20480", "dtype=bf16 data=sorted pad=8", "strict"},
    {"rmsnorm.fwd", "32768", "dtype=f16 data=special", "strict"},
    {"layernorm.bwd", "12288", "dtype=f16 dx.pad=64", "strict"},
    {"rmsnorm.bwd", "28672", "data=special", "strict"},
    {"layernorm.bwd", "8200", "dtype=bf16", "strict"},
    {"layernorm.bwd", "8192", "dtype=bf16 mean=none rstd=none data=offset:10", "shifted"},
    {"rmsnorm.bwd", "14336", "rstd=none", "strict"},
    {"layernorm.bwd", "5120", "dtype=f16", "ftz"},
    /* A thread has several rows of a tile. */
    {"layernorm.fwd", "4", "dtype=bf16", "strict"},
    {"layernorm.fwd", "8", "x.pad=24", "shifted"},
    {"layernorm.bwd", "4", "", "strict"},
    {"layernorm.bwd", "5", "dtype=f16 mean=none rstd=none", "strict"},
    /* Teams that are no power of two, and boxes that overhang on several axes. */
    {"batchnorm.train", "67x9x11", "layout=nhwc dtype=bf16", "strict"},
    {"batchnorm.train", "13x7x7", "data=offset:10", "strict"},
    {"batchnorm.bwd", "5x3x37x7", "dy.strides=3885,1,35,105,5 dx.layout=column-major dtype=f16", "strict"},
    {"layernorm.fwd", "3x5x7x11x2", "axis=1 y.layout=column-major", "strict"},
    {"rmsnorm.bwd", "3x5x7x3x11", "axis=5 x.layout=column-major var=auto", "strict"},
    /* Mixed types. */
    {"layernorm.fwd", "1000", "dtype=bf16 y.dtype=f32 bias.dtype=f16", "strict"},
    {"layernorm.fwd", "333", "y.dtype=f16 scale=none", "strict"},
    {"layernorm.bwd", "1000", "dy.dtype=bf16 dx.dtype=f16", "strict"},
    {"batchnorm.bwd", "24x9x9", "dtype=f16 dy.dtype=f32 layout=nhwc act=relu", "strict"},
};

static const ulpian_device cpu = {0};
static ulpian_device gpu;
static ulpian_plan plan;
static ulpian_contract contract;
static size_t starts[ULPIAN_ROLES], bytes; /* of each tensor in one block of memory, and of that block */

static void make_plan(int walk) {
    ulpian_device_info info;
    ulpian_error error;
    ASSERT_OK(ulpian_device_query(&gpu, &info, &error));
    const int64_t size = strcmp(info.runtime, "emulation") == 0 ? 200000 : 9000000;
    int64_t count = 1;
    for (int round = 0; round < 2; round++) {
        char line[256];
        snprintf(line, sizeof line, "%s x=%lldx%s %s", WALKS[walk].op, (long long)count, WALKS[walk].shape,
                 WALKS[walk].rest);
        ASSERT_OK(ulpian_plan_from_line(line, &plan, &error));
        count = size / ulpian_tensor_elements(&plan.problem.desc.t[ULPIAN_X]) + 1;
    }
    contract = ulpian_contract_default(&plan.problem);
    ASSERT_OK(ulpian_contract_apply(&contract, &plan.problem, WALKS[walk].contract, &error));
    bytes = 0;
    FOR_ROLES(role, plan.problem.inputs | plan.problem.outputs) {
        starts[role] = bytes + plan.blocks[role].origin;
        bytes += plan.blocks[role].bytes / 256 * 256 + 256;
    }
}

static ulpian_problem problem_at(unsigned char *memory) {
    ulpian_problem problem = plan.problem;
    FOR_ROLES(role, problem.inputs | problem.outputs)
    problem.desc.t[role].data = memory + starts[role];
    return problem;
}

static ulpian_result check_at(const ulpian_device *device, unsigned char *memory) {
    const ulpian_problem problem = problem_at(memory);
    ulpian_result result;
    ulpian_error error;
    ASSERT_OK(
        ulpian_check(&problem, &(ulpian_options){.device = *device, .contract = &contract}, &result, &error));
    return result;
}

/* Results that differ in the last bits of float64 seldom round apart. */
static void assert_same_reference(unsigned char *here, unsigned char *there) {
    const ulpian_problem on_cpu = problem_at(here), on_gpu = problem_at(there);
    unsigned char *back = malloc(bytes);
    ulpian_error error;
    ASSERT_OK(ulpian_memcpy(&gpu, there, here, bytes, &error));
    ASSERT_OK(ulpian_reference(&on_gpu, &(ulpian_options){.device = gpu}, &error));
    ASSERT_OK(ulpian_reference(&on_cpu, NULL, &error));
    ASSERT_OK(ulpian_memcpy(&gpu, back, there, bytes, &error));
    size_t differing = 0;
    for (size_t i = 0; i < bytes; i++)
        differing += back[i] != here[i];
    ck_assert_msg(differing <= bytes / 100000, "%s: %zu bytes differ", plan.line, differing);
    ck_assert_msg(check_at(&cpu, back).verdict == ULPIAN_PASS, "%s: the GPU's outputs fail", plan.line);
    free(back);
}

/* A fifth of the elements move by what f32 arithmetic might, and one in 5,000 by far more. */
static void disturb(unsigned char *memory) {
    const ulpian_problem problem = problem_at(memory);
    rng r = {1};
    FOR_ROLES(role, problem.outputs) {
        const ulpian_tensor *t = &problem.desc.t[role];
        for (int64_t i = ulpian_tensor_elements(t) - 1; i >= 0; i -= rng_range(&r, 1, 9)) {
            const double share = rng_signed(&r) * (rng_one_in(&r, 1000) ? 4 : 0x1p-22);
            ulpian_store(t, offset_at(t, i), ulpian_load(t, offset_at(t, i)) * (1 + share));
        }
    }
}

static void assert_near(double there, double here, double tolerance, ulpian_role role, const char *what) {
    ck_assert_msg(there == here || fabs(there - here) <= tolerance,
                  "%s: %s of %s is %.12g, and %.12g on the CPU", plan.line, what, ulpian_role_name(role),
                  there, here);
}

static void assert_same_findings(unsigned char *here, unsigned char *there) {
    ulpian_error error;
    ASSERT_OK(ulpian_memcpy(&gpu, there, here, bytes, &error));
    const ulpian_result on_gpu = check_at(&gpu, there), on_cpu = check_at(&cpu, here);
    ck_assert_int_ne(on_cpu.verdict, ULPIAN_PASS);
    FOR_ROLES(role, plan.problem.outputs) {
        const ulpian_output_result *a = &on_gpu.outputs[role], *b = &on_cpu.outputs[role];
        /* A sum of 16-bit numbers often lies on a tie. */
        const double few = (ulpian_role_get_kind(role) == ULPIAN_DATA ? 1e-5 : 1e-2) * (double)b->elements;
        assert_near((double)a->failed, (double)b->failed, 0, role, "failed");
        assert_near((double)a->unjudged, (double)b->unjudged, 0, role, "unjudged");
        assert_near((double)a->rounded, (double)b->rounded, few, role, "rounded");
        assert_near((double)a->zeros, (double)b->zeros, few, role, "zeros");
        assert_near(a->looseness, b->looseness, 1e-9 * b->looseness, role, "looseness");
        assert_near(a->bias, b->bias, 1e-5 + 1e-6 * fabs(b->bias), role, "bias");
        assert_near(a->ratio, b->ratio, 1e-5 + 1e-5 * b->ratio, role, "ratio");
        if (b->failed) ck_assert_mem_eq(a->index, b->index, sizeof a->index);
    }
}

START_TEST(the_gpu_finds_what_the_cpu_does) {
    make_plan(_i);
    void *here, *there;
    ulpian_error error;
    ASSERT_OK(ulpian_alloc(&cpu, bytes, &here, &error));
    ASSERT_OK(ulpian_alloc(&gpu, bytes, &there, &error));
    memset(here, 0xFF, bytes);
    const ulpian_problem problem = problem_at(here);
    ASSERT_OK(ulpian_plan_fill(&plan, &problem, (uint64_t)_i, &cpu, &error));
    assert_same_reference(here, there);
    disturb(here);
    assert_same_findings(here, there);
    ulpian_free(&cpu, here);
    ulpian_free(&gpu, there);
}
END_TEST

Suite *test_suite(void) {
    gpu = require_gpu();
    Suite *suite = suite_create("gpu walks");
    TCase *walks = tcase_create("walks");
    tcase_add_loop_test(walks, the_gpu_finds_what_the_cpu_does, 0, sizeof WALKS / sizeof *WALKS);
    suite_add_tcase(suite, walks);
    return suite;
}
