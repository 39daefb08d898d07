/*
 * Runs each self-test the first time that its path is used on a device, and remembers how it went. Which
 * path a job takes may depend on its data, so a job runs first, and its result is held back until then.
 */
#include "compare/selftest/tested.h"

#include "compare/selftest/selftest.h"
#include "core/interrupt.h"
#include "core/text.h"
#include "ref_gpu/loader.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { ACTIONS = UL_COMPARE + 1 };

typedef struct {
    atomic_bool passed;
    ulpian_error failure; /* once set, it stays: a path that was wrong once is not tried again */
} record;

typedef struct {
    pthread_mutex_t lock; /* held during a test */
    record memory, sweeps[ACTIONS][UL_DTYPES], paths[UL_PATH_TESTS][UL_TYPE_CLASSES];
} gpu_records;

/* Which test to run: of a path if there is one, else of a sweep, else of memory. */
typedef struct {
    const char *name;
    const ul_path_test *path;
    const ul_job *job;
    const ul_sweep *sweep;
} request;

static const ul_engine *module;
static ul_engine tested;
static gpu_records *_Atomic all_records[UL_MOST_GPUS];

/* Not NULL while this thread runs a test, whose own calls must go straight to the module. */
static thread_local ul_route *test_route;

static ulpian_status find_records(const ulpian_device *gpu, gpu_records **records, ulpian_error *error) {
    if (gpu->index < 0 || gpu->index >= UL_MOST_GPUS) {
        ulpian_fail(error, ULPIAN_NO_DEVICE, "there is no GPU %d", gpu->index);
        return ULPIAN_NO_DEVICE;
    }
    *records = all_records[gpu->index];
    if (*records) return ULPIAN_OK;
    gpu_records *fresh = calloc(1, sizeof *fresh);
    if (!fresh) {
        ulpian_fail(error, ULPIAN_NO_MEMORY, "cannot allocate %zu bytes", sizeof *fresh);
        return ULPIAN_NO_MEMORY;
    }
    pthread_mutex_init(&fresh->lock, NULL);
    if (atomic_compare_exchange_strong(&all_records[gpu->index], records, fresh))
        *records = fresh;
    else
        free(fresh);
    return ULPIAN_OK;
}

static ulpian_status run_test(const ulpian_device *gpu, request wanted, record *outcome,
                              ulpian_error *error) {
    ul_route route = {0};
    ulpian_error why = {""};
    /* After an interruption the CPU leaves out work, which must not count against the GPU. */
    UL_TRY(ul_interrupt_status(ULPIAN_OK, error));
    const int64_t paused = ul_interrupt_pause();
    test_route = &route;
    const ulpian_status status =
        wanted.path    ? ul_test_path(gpu, wanted.path, wanted.job, &route, &why)
        : wanted.sweep ? ul_test_sweep(gpu, wanted.sweep->action, wanted.sweep->port[0].dtype, &why)
                       : ul_test_memory(gpu, &why);
    test_route = NULL;
    ul_interrupt_resume(paused);
    outcome->passed = status == ULPIAN_OK;
    if (status == ULPIAN_OK) return status;
    if (status == ULPIAN_NO_DEVICE) return ulpian_fail(error, status, "%s", why.message);
    if (status != UL_DISAGREES)
        return ulpian_fail(error, status, "the self-test of %s cannot run: %s", wanted.name, why.message);
    return ulpian_fail(&outcome->failure, ULPIAN_FAILED, "GPU %d fails Ulpian's self-test of %s%s: %s",
                       gpu->index, wanted.name, wanted.path ? ", so judge this on the CPU" : "", why.message);
}

static ulpian_status require(const ulpian_device *gpu, gpu_records *records, record *outcome, request wanted,
                             ulpian_error *error) {
    if (outcome->passed) return ULPIAN_OK;
    ulpian_status status = ULPIAN_OK;
    pthread_mutex_lock(&records->lock);
    if (!outcome->passed && !outcome->failure.message[0]) status = run_test(gpu, wanted, outcome, error);
    if (outcome->failure.message[0])
        status = ulpian_fail(error, ULPIAN_FAILED, "%s", outcome->failure.message);
    pthread_mutex_unlock(&records->lock);
    return status;
}

static ulpian_status require_memory(const ulpian_device *gpu, ulpian_error *error) {
    if (test_route) return ULPIAN_OK;
    gpu_records *records;
    UL_TRY(find_records(gpu, &records, error));
    return require(gpu, records, &records->memory, (request){.name = "setting and copying memory"}, error);
}

static ulpian_status copy(const ulpian_device *gpu, void *to, const void *from, size_t bytes,
                          ulpian_error *error) {
    UL_TRY(require_memory(gpu, error));
    return module->copy(gpu, to, from, bytes, error);
}

static ulpian_status set(const ulpian_device *gpu, void *memory, int byte, size_t bytes,
                         ulpian_error *error) {
    UL_TRY(require_memory(gpu, error));
    return module->set(gpu, memory, byte, bytes, error);
}

static ulpian_status sweep(const ulpian_device *gpu, int count, const ul_sweep *sweeps, ul_findings *findings,
                           ulpian_error *error) {
    static const char *const NAMES[ACTIONS] = {[UL_FILL] = "filling",
                                               [UL_CONVERT] = "converting",
                                               [UL_SCAN] = "scanning",
                                               [UL_COMPARE] = "comparing"};
    gpu_records *records;
    UL_TRY(find_records(gpu, &records, error));
    for (const ul_sweep *s = sweeps; s < sweeps + count && !test_route; s++)
        UL_TRY(require(gpu, records, &records->sweeps[s->action][s->port[0].dtype - ULPIAN_F64],
                       (request){.name = NAMES[s->action], .sweep = s}, error));
    return module->sweep(gpu, count, sweeps, findings, error);
}

static ulpian_status run(const ulpian_device *gpu, const ul_job *job, ul_tally *tallies,
                         ulpian_error *error) {
    if (test_route) return module->run_routed(gpu, job, test_route, tallies, error);
    ul_route route = {0};
    gpu_records *records;
    UL_TRY(module->run_routed(gpu, job, &route, tallies, error));
    UL_TRY(find_records(gpu, &records, error));
    const ul_job_kind kind = ul_kind_of(job);
    uint32_t covered = 0;
    for (int i = 0; i < UL_PATH_TESTS; i++) {
        const ul_path_test *test = &ul_path_tests[i];
        if (test->kind != kind || !(route.taken & test->path)) continue;
        UL_TRY(require(gpu, records, &records->paths[i][ul_type_class(job)],
                       (request){.name = test->name, .path = test, .job = job}, error));
        covered |= test->path;
    }
    if (covered && covered == route.taken) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_FAILED, "the GPU took a path that has no self-test, a fault in Ulpian");
}

static void wrap_module(void) {
    if (ul_load_gpu_engine(&module, NULL) != ULPIAN_OK) return;
    tested = *module;
    tested.copy = copy;
    tested.set = set;
    tested.sweep = sweep;
    tested.run = run;
    tested.run_routed = NULL;
}

ulpian_status ul_load_tested_engine(const ul_engine **engine, ulpian_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, wrap_module);
    if (!module) return ul_load_gpu_engine(engine, error); /* which says why */
    *engine = &tested;
    return ULPIAN_OK;
}
