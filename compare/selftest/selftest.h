/* The tests that compare one path of the GPU engine with the CPU. tested.c decides when they run. */
#ifndef ULPIAN_COMPARE_SELFTEST_SELFTEST_H
#define ULPIAN_COMPARE_SELFTEST_SELFTEST_H

#include "core/engine.h"

#include <ulpian/check.h>

/* A test ran, and the GPU was wrong. Any other failure means that the test could not run. */
#define UL_DISAGREES ((ulpian_status)(ULPIAN_FAILED + 100))

typedef enum {
    UL_LAYER_FORWARD,
    UL_LAYER_BACKWARD,
    UL_BATCH_FORWARD,
    UL_BATCH_BACKWARD,
    UL_PRODUCT
} ul_job_kind;

ul_job_kind ul_kind_of(const ul_job *job);

enum { UL_PATH_TESTS = 14, UL_MOST_PATH_CASES = 5 };

typedef struct {
    ul_job_kind kind;
    ul_path path;
    const char *name;
    const char *cases[UL_MOST_PATH_CASES]; /* without types; NULL past the last */
} ul_path_test;

extern const ul_path_test ul_path_tests[UL_PATH_TESTS];

/* Kernels are compiled for each type, and apart for some mixtures. Jobs of one class share a test. */
enum { UL_DTYPES = ULPIAN_BF16, UL_TYPE_CLASSES = 3 * UL_DTYPES };

int ul_type_class(const ul_job *job);

/*
 * Runs the cases of `test` in the types of `job`. The caller passes every job that this starts on the GPU
 * through `route`.
 */
ulpian_status ul_test_path(const ulpian_device *gpu, const ul_path_test *test, const ul_job *job,
                           ul_route *route, ulpian_error *error);

/* Setting memory, and copying it both ways. */
ulpian_status ul_test_memory(const ulpian_device *gpu, ulpian_error *error);

ulpian_status ul_test_sweep(const ulpian_device *gpu, ul_action action, ulpian_dtype dtype,
                            ulpian_error *error);

#endif
