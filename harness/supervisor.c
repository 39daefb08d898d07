#include "harness/supervisor.h"

#include "harness/channel.h"
#include "harness/util.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct ul_supervisor {
    ul_settings settings;
    ul_identity identity;
    ul_channel channel;

    ul_request queue[UL_WINDOW];
    size_t collected, sent, submitted; /* since the start; each indexes the queue modulo its size */
    size_t served;                     /* by the present worker */
    bool tainted;                      /* it has made a stray write */
    size_t history;

    bool retrying; /* the oldest request, which ended its first worker with `first` */
    bool forgiven; /* as that worker had been seen to write where it should not */
    ul_outcome first;
    ulpian_plan plan;
};

static ulpian_status interrupted(ulpian_error *error) {
    return ulpian_fail(error, ULPIAN_FAILED, "stopped by signal %d (%s)", ul_interruption(),
                       strsignal(ul_interruption()));
}

static ul_event wait_for_event(ul_supervisor *s) {
    static ul_outcome empty;
    ul_event event;
    do
        event = ul_channel_receive(&s->channel, false, &empty);
    while (event == UL_QUIET);
    return event;
}

static ulpian_status await_greeting(ul_supervisor *s, ulpian_error *error) {
    ul_event event = wait_for_event(s);
    if (event == UL_INTERRUPTED) return interrupted(error);
    if (event != UL_REPLIED) {
        ul_channel_explain(&s->channel, event, error);
        return ULPIAN_FAILED;
    }
    const ul_shared *shared = s->channel.process.shared;
    if (shared->status != ULPIAN_OK)
        return ulpian_fail(error, shared->status, "%.511s", shared->error.message);
    s->identity = shared->identity;
    return ULPIAN_OK;
}

static ulpian_status start_worker(ul_supervisor *s, ulpian_error *error) {
    ulpian_status status = ul_channel_open(&s->channel, &s->settings, error);
    if (status == ULPIAN_OK) status = await_greeting(s, error);
    if (status != ULPIAN_OK) ul_supervisor_refresh(s);
    return status;
}

void ul_supervisor_refresh(ul_supervisor *s) {
    ul_channel_close(&s->channel);
    s->sent = s->collected;
    s->served = 0;
    s->tainted = false;
}

ulpian_status ul_supervisor_open(const ul_settings *settings, ul_supervisor **supervisor,
                                 ul_identity *identity, ulpian_error *error) {
    *supervisor = NULL;
    if (!settings->backend[0])
        return ulpian_fail(error, ULPIAN_INVALID, "--backend is needed; 'ulpian backends' lists them");
    ul_supervisor *s = ul_need(calloc(1, sizeof *s));
    s->settings = *settings;
    ulpian_error why;
    ulpian_status status = start_worker(s, &why);
    if (status != ULPIAN_OK) {
        free(s);
        return ulpian_fail(error, status, "backend %s: %s", settings->backend, why.message);
    }
    if (identity) *identity = s->identity;
    *supervisor = s;
    return ULPIAN_OK;
}

ulpian_status ul_supervisor_close(ul_supervisor *s, ulpian_error *error) {
    ulpian_status status = ULPIAN_OK;
    if (s && s->channel.process.shared && s->collected == s->submitted) {
        ul_channel_hang_up(&s->channel);
        ul_event event = wait_for_event(s);
        if (event == UL_HUNG || (event == UL_DIED && s->channel.wait_status != 0)) {
            ul_channel_explain(&s->channel, event, error);
            status = ULPIAN_FAILED;
        }
    }
    if (s) ul_channel_close(&s->channel);
    free(s);
    return status;
}

void ul_supervisor_submit(ul_supervisor *s, const ul_request *request) {
    assert(s->submitted - s->collected < UL_WINDOW);
    s->queue[s->submitted++ % UL_WINDOW] = *request;
}

/* Makes the outcome of a case whose worker is gone. */
static void bury(ul_supervisor *s, ul_request *request, ul_event event, ul_outcome *outcome) {
    ulpian_error what;
    ul_phase phase = ul_channel_explain(&s->channel, event, &what);
    ul_outcome_begin(outcome, request->line, s->settings.seed, &s->plan, NULL);
    if (phase < UL_WAITING)
        ul_outcome_set(outcome, event == UL_HUNG ? ULPIAN_TIMEOUT : ULPIAN_CRASH, UL_NO_SYMPTOM, ULPIAN_ROLES,
                       "%s", what.message);
    else
        ul_outcome_set(outcome, ULPIAN_SKIPPED, UL_OWN_FAILURE, ULPIAN_ROLES, "%s", what.message);
    if (phase == UL_DIAGNOSING) request->diagnose = false;
}

/*
 * Returns whether `outcome` is final. A crash that does not recur is a crash all the same, unless an earlier
 * case, which failed for it, may have damaged the worker.
 */
static bool settle(ul_supervisor *s, ul_outcome *outcome) {
    const ul_facts *facts = &outcome->facts;
    if (!s->retrying && (facts->verdict == ULPIAN_CRASH || facts->symptom == UL_OWN_FAILURE)) {
        s->first = *outcome;
        s->forgiven = s->tainted;
        s->retrying = true;
        return false;
    }
    if (s->retrying && !s->forgiven && !ul_is_fault(facts->verdict) && facts->symptom != UL_OWN_FAILURE) {
        ul_outcome_set(outcome, s->first.facts.verdict, s->first.facts.symptom, ULPIAN_ROLES,
                       "%s, but not when retried in a fresh worker", s->first.message);
    }
    s->retrying = false;
    s->tainted |= facts->symptom == UL_STRAY_WRITE;
    return true;
}

ulpian_status ul_supervisor_collect(ul_supervisor *s, ul_outcome *outcome, bool *ready, ulpian_error *error) {
    assert(s->collected < s->submitted);
    *ready = false;
    if (!s->channel.process.shared) {
        ulpian_error why;
        if (start_worker(s, &why) != ULPIAN_OK)
            return ul_interruption()
                       ? interrupted(error)
                       : ulpian_fail(error, ULPIAN_FAILED, "cannot restart the backend: %s", why.message);
    }
    while (s->sent < s->submitted)
        ul_channel_send(&s->channel, &s->queue[s->sent++ % UL_WINDOW]);

    ul_event event = ul_channel_receive(&s->channel, s->submitted - s->collected > UL_WINDOW / 2, outcome);
    if (event == UL_QUIET) return ULPIAN_OK;
    if (event == UL_INTERRUPTED) return interrupted(error);
    if (event == UL_DIED || event == UL_HUNG) bury(s, &s->queue[s->collected % UL_WINDOW], event, outcome);
    if (!s->retrying) s->history = s->served;
    s->served++;
    *ready = settle(s, outcome);
    s->collected += *ready;
    if (event != UL_REPLIED || !*ready) ul_supervisor_refresh(s);
    return ULPIAN_OK;
}

size_t ul_supervisor_history(const ul_supervisor *s) {
    return s->history;
}

ulpian_status ul_supervisor_run(ul_supervisor *s, const ul_request *request, ul_outcome *outcome,
                                ulpian_error *error) {
    ul_supervisor_submit(s, request);
    for (bool ready = false; !ready;) {
        ulpian_status status = ul_supervisor_collect(s, outcome, &ready, error);
        if (status == ULPIAN_OK) continue;
        ul_supervisor_abandon(s);
        return status;
    }
    return ULPIAN_OK;
}

void ul_supervisor_abandon(ul_supervisor *s) {
    if (s->collected == s->submitted) return;
    s->submitted = s->collected;
    s->retrying = false;
    ul_supervisor_refresh(s);
}
