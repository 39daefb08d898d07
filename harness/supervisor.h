/* Runs cases in a worker process, which is replaced whenever it dies, hangs or loses its device. */
#ifndef ULPIAN_HARNESS_SUPERVISOR_H
#define ULPIAN_HARNESS_SUPERVISOR_H

#include "harness/outcome.h"

typedef struct ul_supervisor ul_supervisor;

/* Which cases get the size of their error. Those that pass are tried with other seeds for it. */
typedef enum { UL_MEASURE_NONE, UL_MEASURE_FAILURES, UL_MEASURE_ALL } ul_measuring;

typedef struct {
    const char *line;
    bool diagnose;       /* a failure */
    const char *save_to; /* a golden file for the inputs and what the backend wrote, or NULL */
    int64_t repeat;      /* above 0, replaces the settings' */
    ul_measuring measure;
} ul_request;

/*
 * Starts a worker and opens the backend. ULPIAN_INVALID: there is no such plug-in. Anything else: it cannot
 * run here.
 */
ulpian_status ul_supervisor_open(const ul_settings *settings, ul_supervisor **supervisor,
                                 ul_identity *identity, ulpian_error *error);
/* Fails if the backend died or hung while closing. */
ulpian_status ul_supervisor_close(ul_supervisor *s, ulpian_error *error);

/*
 * The calls below fail only when no worker can be started, or after SIGINT or SIGTERM. Whatever the backend
 * does is an outcome.
 */

/* One case, with nothing else in flight. */
ulpian_status ul_supervisor_run(ul_supervisor *s, const ul_request *request, ul_outcome *outcome,
                                ulpian_error *error);
/* The next case gets a fresh worker, so that nothing which the backend remembers can affect it. */
void ul_supervisor_refresh(ul_supervisor *s);

/* Many cases: submit up to UL_WINDOW ahead, and collect in order. A request's text must last until then. */
#define UL_WINDOW 512
void ul_supervisor_submit(ul_supervisor *s, const ul_request *request);
/* Sets `ready` to false if a fraction of a second passed with no outcome. */
ulpian_status ul_supervisor_collect(ul_supervisor *s, ul_outcome *outcome, bool *ready, ulpian_error *error);
/* Drops the cases in flight. */
void ul_supervisor_abandon(ul_supervisor *s);
/* How many cases the worker had run before it first tried the one just collected. */
size_t ul_supervisor_history(const ul_supervisor *s);

/* From now on SIGINT, SIGTERM and SIGHUP only set the number that ul_interruption returns. */
void ul_catch_interruptions(void);
int ul_interruption(void);

#endif
