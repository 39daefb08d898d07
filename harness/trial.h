/* One case from its line to its outcome, inside the worker. */
#ifndef ULPIAN_HARNESS_TRIAL_H
#define ULPIAN_HARNESS_TRIAL_H

#include "harness/protocol.h"
#include "harness/supervisor.h"
#include "harness/watch.h"

#include <ulpian/backend.h>

#include <fenv.h>

typedef struct {
    const ulpian_backend *backend;
    void *state;
    fenv_t backend_mode;
    ul_shared *shared;
    ul_settings settings;
    ulpian_options options; /* the judge's device and the rule last from case to case */
    ul_stage stage;
    bool spent; /* the device is lost, or memory may be damaged: this process must run nothing more */
    double started, diagnosing; /* when the worker did, and for how many seconds */

    /* Of the case at hand. */
    ulpian_plan plan;
    ulpian_contract contract;
    const ulpian_problem *judged; /* on the judge's device */
    ulpian_result result;
    ul_traces traces;
} ul_trial;

/*
 * These bracket calls into the backend. It keeps its own floating-point mode: merely loading code that was
 * built with -ffast-math can turn flushing on, which must reach neither the data nor the judgement.
 */
static inline void ul_enter_backend(ul_trial *trial) {
    fesetenv(&trial->backend_mode);
}

static inline void ul_leave_backend(ul_trial *trial) {
    fegetenv(&trial->backend_mode);
    fesetenv(FE_DFL_ENV);
}

void ul_trial_run(ul_trial *trial, const ul_request *request, ul_outcome *outcome);

/* Runs and checks the case at hand again, over other paints. Returns whether it came to a result. */
bool ul_trial_rerun(ul_trial *trial, uint64_t seed, ul_paint padding, ul_paint outputs, ul_paint workspace);

/* The same with the usual paints and checks. If the backend fails, that becomes the outcome. */
ulpian_status ul_trial_run_seed(ul_trial *trial, uint64_t seed, ul_outcome *outcome, ulpian_error *error);

/* Fills in the diagnosis of a failure that followed `passed` good runs. It may overwrite the tensors. */
void ul_inquest(ul_trial *trial, int64_t passed, ul_outcome *outcome);
/* Adds to it whether a case that failed in place passes otherwise. The trial then holds another case. */
void ul_try_out_of_place(ul_trial *trial, ul_outcome *outcome);

#endif
