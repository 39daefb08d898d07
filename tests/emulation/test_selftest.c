/*
 * The library's self-test, on the emulated GPU, where a test can break one path. A path's outcome lasts for
 * the process, so each test keeps to types of its own: broken paths are met in f16, threads in f32, and so
 * on.
 */
#include "tests/suite.h"

#include <ulpian/case.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

static const ulpian_device gpu = {.gpu = true};

/* A case with right outputs. The emulated GPU can read the host's memory. */
typedef struct {
    ulpian_plan plan;
    ulpian_problem problem;
    ulpian_status status;
    ulpian_result result;
    ulpian_error error;
} instance;

static instance *make(const char *line, const char *types) {
    char whole[256];
    snprintf(whole, sizeof whole, "%s %s", line, types);
    instance *i = calloc(1, sizeof *i);
    ck_assert_ptr_nonnull(i);
    ck_assert_msg(ulpian_plan_from_line(whole, &i->plan, &i->error) == ULPIAN_OK, "%s", i->error.message);
    i->problem = i->plan.problem;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (i->problem.desc.t[role].dtype)
            ck_assert_int_eq(
                ulpian_alloc(NULL, i->plan.blocks[role].bytes, &i->problem.desc.t[role].data, NULL),
                ULPIAN_OK);
    ck_assert_int_eq(ulpian_plan_fill(&i->plan, &i->problem, 5, NULL, NULL), ULPIAN_OK);
    ck_assert_int_eq(ulpian_reference(&i->problem, NULL, NULL), ULPIAN_OK);
    return i;
}

static void destroy(instance *i) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        ulpian_free(NULL, i->problem.desc.t[role].data);
    free(i);
}

static void *check_on_gpu(void *argument) {
    instance *i = argument;
    i->status = ulpian_check(&i->problem, &(ulpian_options){.device = gpu}, &i->result, &i->error);
    return NULL;
}

static void assert_passed(const instance *i) {
    ck_assert_msg(i->status == ULPIAN_OK, "%s: %s", i->plan.line, i->error.message);
    ck_assert_int_eq(i->result.verdict, ULPIAN_PASS);
}

static void assert_refused(ulpian_status status, const ulpian_error *error, const char *path) {
    char wanted[128];
    snprintf(wanted, sizeof wanted, "GPU 0 fails Ulpian's self-test of %s", path);
    ck_assert_int_eq(status, ULPIAN_FAILED);
    ck_assert_msg(strstr(error->message, wanted), "'%s' lacks '%s'", error->message, wanted);
}

static long launches(void) {
    void *module = dlopen(getenv("ULPIAN_GPU_MODULE"), RTLD_NOW | RTLD_NOLOAD);
    ck_assert_ptr_nonnull(module);
    const long *count = dlsym(module, "emulated_launches");
    ck_assert_ptr_nonnull(count);
    return *count;
}

/* Every path but those of clusters, which are not emulated. */
static const struct {
    const char *line, *source, *name;
} PATHS[] = {
    {"layernorm.fwd x=4x64", "rows_forward.hip", "layernorm and RMSnorm forward by rows"},
    {"rmsnorm.fwd x=4x64 layout=column-major", "forward.hip", "layernorm and RMSnorm forward by boxes"},
    {"layernorm.bwd x=4x64", "rows_backward.hip", "layernorm and RMSnorm backward by rows"},
    {"rmsnorm.bwd x=2x4201", "strips.hip", "layernorm and RMSnorm backward by strips"},
    {"layernorm.bwd x=4x64 layout=column-major", "backward.hip", "layernorm and RMSnorm backward by boxes"},
    {"batchnorm.infer x=4x3x8", "forward.hip", "batchnorm forward by boxes"},
    {"batchnorm.bwd x=4x3x8", "backward.hip", "batchnorm backward by boxes"},
    {"contraction a=2x100 b=100x2", "dot.hip", "dot products"},
    {"contraction a=3x4 b=4x3", "shallow.hip", "shallow products"},
    {"contraction eq=mk,kn,k->mn a=16x70 b=70x16 b2=70", "multiply.hip", "matrix products in plain float64"},
    {"contraction a=128x256 b=256x256", "residues.hip", "matrix products by residues"},
    {"contraction a=16x70 b=70x16", "multiply.hip", "matrix products on the float64 matrix units"},
};

START_TEST(a_broken_path_gives_an_error_that_names_it) {
    /* The residues' product also tests the matrix units, so it takes another type than theirs. */
    const bool residues = strcmp(PATHS[_i].source, "residues.hip") == 0;
    instance *i = make(PATHS[_i].line, residues ? "dtype=bf16 d.dtype=f32" : "dtype=f16");
    setenv("EMULATED_GPU_SKIPS", PATHS[_i].source, 1);
    check_on_gpu(i);
    unsetenv("EMULATED_GPU_SKIPS");
    assert_refused(i->status, &i->error, PATHS[_i].name);
    ck_assert_int_eq(i->result.verdict, ULPIAN_ERROR);

    /* It works again now, but is not trusted again, for a reference either. */
    const ulpian_status status = ulpian_reference(&i->problem, &(ulpian_options){.device = gpu}, &i->error);
    assert_refused(status, &i->error, PATHS[_i].name);
    destroy(i);
}
END_TEST

START_TEST(a_path_that_computes_well_but_overlooks_faults_is_caught) {
    instance *i = make("contraction a=3x4 b=4x3", "dtype=f16 d.dtype=f32");
    setenv("EMULATED_GPU_MISCOUNTS", "shallow.hip", 1);
    check_on_gpu(i);
    unsetenv("EMULATED_GPU_MISCOUNTS");
    assert_refused(i->status, &i->error, "shallow products");
    ck_assert_msg(strstr(i->error.message, "it fails "), "%s", i->error.message);
    destroy(i);
}
END_TEST

START_TEST(broken_sweeps_give_errors) {
    unsigned short values[2][8] = {{0}, {0x3C00}};
    const int64_t length = 8;
    const ulpian_tensor a = ulpian_tensor_packed(values[0], ULPIAN_F16, 1, &length, ULPIAN_ROW_MAJOR);
    const ulpian_tensor b = ulpian_tensor_packed(values[1], ULPIAN_F16, 1, &length, ULPIAN_ROW_MAJOR);
    ulpian_scan_result scan;
    ulpian_output_result compared;
    ulpian_error error;
    setenv("EMULATED_GPU_SKIPS", "sweep.hip", 1);
    assert_refused(ulpian_fill(&gpu, &a, &(ulpian_fill_spec){0}, &error), &error, "filling");
    assert_refused(ulpian_convert(&gpu, &a, &b, &error), &error, "converting");
    assert_refused(ulpian_scan(&gpu, 1, &a, &scan, &error), &error, "scanning");
    assert_refused(ulpian_compare(&gpu, &a, &b, &(ulpian_rule){.kind = ULPIAN_RULE_CLOSE}, &compared, &error),
                   &error, "comparing");
    unsetenv("EMULATED_GPU_SKIPS");
}
END_TEST

/* Runs after the broken paths, whose failures must not spread to other types. */
START_TEST(a_sound_path_passes) {
    const bool product = strncmp(PATHS[_i].line, "contraction", 11) == 0;
    const char *const types[] = {"dtype=f64", "dtype=bf16",
                                 product ? "dtype=f32 b.dtype=f16" : "dtype=bf16 scale.dtype=f32"};
    for (int t = 0; t < COUNT(types); t++) {
        instance *i = make(PATHS[_i].line, types[t]);
        check_on_gpu(i);
        assert_passed(i);
        destroy(i);
    }
}
END_TEST

/* The test of the shallow path launches the same kernels whatever the type, so one type can measure another.
 */
START_TEST(a_path_is_tested_once_among_threads) {
    enum { THREADS = 4 };
    instance *alone = make("contraction a=3x4 b=4x3", "dtype=f64 d.dtype=f32"), *each[THREADS];
    long before = launches();
    check_on_gpu(alone);
    const long first = launches() - before;
    check_on_gpu(alone);
    assert_passed(alone);
    ck_assert_int_eq(launches() - before - first, 1);
    ck_assert_int_gt(first, 1);
    destroy(alone);

    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++)
        each[t] = make("contraction a=3x4 b=4x3", "dtype=f32");
    before = launches();
    for (int t = 0; t < THREADS; t++)
        ck_assert_int_eq(pthread_create(&threads[t], NULL, check_on_gpu, each[t]), 0);
    for (int t = 0; t < THREADS; t++)
        ck_assert_int_eq(pthread_join(threads[t], NULL), 0);
    ck_assert_int_eq(launches() - before, first - 1 + THREADS);
    for (int t = 0; t < THREADS; t++) {
        assert_passed(each[t]);
        destroy(each[t]);
    }
}
END_TEST

static bool stop_at_once(void *context) {
    (void)context;
    return true;
}

START_TEST(an_interruption_is_not_held_against_the_gpu) {
    instance *i = make("batchnorm.train x=4x3x8", "dtype=f32");
    ulpian_set_interrupt(stop_at_once, NULL);
    /* The callback is first asked some time after it is set. */
    while (ulpian_reference(&i->problem, NULL, NULL) != ULPIAN_INTERRUPTED) {
    }
    check_on_gpu(i);
    ulpian_set_interrupt(NULL, NULL);
    ck_assert_int_eq(i->status, ULPIAN_INTERRUPTED);
    ck_assert_int_eq(ulpian_reference(&i->problem, NULL, NULL), ULPIAN_OK);
    check_on_gpu(i);
    assert_passed(i);
    destroy(i);
}
END_TEST

Suite *test_suite(void) {
    require_gpu();
    Suite *suite = suite_create("selftest");
    TCase *all = tcase_create("selftest");
    tcase_add_test(all, a_path_is_tested_once_among_threads);
    tcase_add_loop_test(all, a_broken_path_gives_an_error_that_names_it, 0, COUNT(PATHS));
    tcase_add_test(all, a_path_that_computes_well_but_overlooks_faults_is_caught);
    tcase_add_loop_test(all, a_sound_path_passes, 0, COUNT(PATHS));
    tcase_add_test(all, an_interruption_is_not_held_against_the_gpu);
    tcase_add_test(all, broken_sweeps_give_errors);
    suite_add_tcase(suite, all);
    return suite;
}
