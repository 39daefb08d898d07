#include "harness/trial.h"

#include "cases/files/golden.h"
#include "harness/measure.h"
#include "harness/util.h"

#include <inttypes.h>
#include <string.h>

/*
 * The functions here return ULPIAN_OK while the case goes on. STOP says that the outcome is final. Any other
 * status is a failure of Ulpian's own, or a lack of memory.
 */
#define STOP ULPIAN_UNSUPPORTED

static bool device_lost(ul_trial *trial, ulpian_error *fault) {
    const ulpian_device *device = &trial->stage.arena.device;
    return device->gpu && ulpian_synchronize(device, fault) != ULPIAN_OK;
}

/* Turns what a call into the backend returned into an outcome, unless it went well. */
static ulpian_status heed(ul_trial *trial, ulpian_status status, ulpian_error *said, ul_outcome *outcome) {
    ulpian_error fault;
    if (device_lost(trial, &fault)) {
        trial->spent = true;
        ul_outcome_set(outcome, ULPIAN_CRASH, UL_NO_SYMPTOM, ULPIAN_ROLES,
                       "the backend faulted the device: %s", fault.message);
        return STOP;
    }
    if (status == ULPIAN_OK) return ULPIAN_OK;
    said->message[sizeof said->message - 1] = '\0';
    ul_outcome_set(outcome, status == ULPIAN_UNSUPPORTED ? ULPIAN_DECLINED : ULPIAN_ERROR, UL_NO_SYMPTOM,
                   ULPIAN_ROLES, "%s", said->message[0] ? said->message : "the backend gave no reason");
    return STOP;
}

static ulpian_status within_limit(const ul_trial *trial, double bytes, ul_outcome *outcome) {
    double limit = (double)trial->settings.max_memory;
    if (limit == 0 || bytes <= limit) return ULPIAN_OK;
    ul_outcome_set(outcome, ULPIAN_SKIPPED, UL_OVER_MAX_MEMORY, ULPIAN_ROLES,
                   "needs %s, over --max-memory %s", ul_size(bytes).text, ul_size(limit).text);
    return STOP;
}

static ulpian_status set_up(ul_trial *trial, ul_outcome *outcome, ulpian_error *error) {
    ul_stage *stage = &trial->stage;
    double bytes = (double)ul_stage_measure(stage, &trial->plan);
    UL_TRY(within_limit(trial, bytes, outcome));
    UL_TRY(ul_stage_place(stage, error));
    if (trial->backend->prepare) {
        ul_enter(trial->shared, UL_PREPARING);
        size_t workspace = 0;
        ulpian_error said = {""};
        ul_enter_backend(trial);
        ulpian_status status = trial->backend->prepare(trial->state, &stage->given, &workspace, &said);
        ul_leave_backend(trial);
        if (status != ULPIAN_OK) return heed(trial, status, &said, outcome);
        ul_enter(trial->shared, UL_FILLING);
        UL_TRY(within_limit(trial, bytes + (double)workspace, outcome));
        UL_TRY(ul_stage_add_workspace(stage, workspace, error));
    }
    return ul_stage_fill(stage, outcome->facts.seed, UL_PADDING, error);
}

static ulpian_status call_backend(ul_trial *trial, ul_outcome *outcome) {
    ul_stage *stage = &trial->stage;
    ulpian_call call = {trial->state, stage->arena.device, stage->workspace, stage->workspace_bytes};
    ulpian_error said = {""};
    double start = ul_now();
    ul_enter_backend(trial);
    ulpian_status status = trial->backend->run(&call, &stage->given, &said);
    trial->contract = ulpian_contract_default(&stage->judged);
    if (status == ULPIAN_OK && trial->backend->contract)
        trial->backend->contract(trial->state, &stage->given, &trial->contract);
    ul_leave_backend(trial);
    status = heed(trial, status, &said, outcome);
    outcome->facts.seconds += ul_now() - start;
    return status;
}

static ulpian_status check(ul_trial *trial, ulpian_error *error) {
    ul_stage *stage = &trial->stage;
    if (trial->settings.contract[0])
        UL_TRY(ulpian_contract_apply(&trial->contract, &stage->judged, trial->settings.contract, error));
    trial->options.contract = &trial->contract;
    trial->options.integer_data = trial->plan.integer_data;
    trial->options.random_data = trial->plan.random_data;
    trial->judged = &stage->judged;
    if (trial->options.device.gpu != stage->arena.device.gpu) {
        UL_TRY(ul_stage_mirror(stage, error));
        trial->judged = &stage->mirrored;
    }
    return ulpian_check(trial->judged, &trial->options, &trial->result, error);
}

static ulpian_status run_watched(ul_trial *trial, ul_paint outputs, ul_outcome *outcome,
                                 ulpian_error *error) {
    UL_TRY(ul_stage_arm(&trial->stage, outputs, UL_PADDING, error));
    UL_TRY(ul_watch_seal(&trial->stage, error));
    ul_enter(trial->shared, UL_RUNNING);
    UL_TRY(call_backend(trial, outcome));
    ul_enter(trial->shared, UL_CHECKING);
    return ul_watch_inspect(&trial->stage, outcome->facts.seed, &trial->traces, error);
}

/*
 * Poison passes where NaN is due, and a kernel may write that very NaN. If it did, it does so again over
 * outputs that start as something else.
 */
static ulpian_status find_unwritten(ul_trial *trial, ul_outcome *outcome, ulpian_error *error) {
    int64_t poisoned[ULPIAN_ROLES];
    uint32_t suspects = 0;
    UL_EACH_BIT (role, trial->judged->outputs & ~trial->stage.in_place) {
        poisoned[role] = trial->traces.outputs[role].poisoned;
        if (poisoned[role]) suspects |= ULPIAN_BIT(role);
    }
    if (!suspects) return ULPIAN_OK;
    UL_TRY(run_watched(trial, UL_FENCE, outcome, error));
    UL_EACH_BIT (role, suspects) {
        int64_t unwritten = poisoned[role] - trial->traces.outputs[role].poisoned;
        if (unwritten <= 0) continue;
        ul_outcome_set(outcome, ULPIAN_WRONG, UL_UNWRITTEN, role,
                       "%s: %" PRId64 " elements, where NaN would pass, were never written",
                       ulpian_role_name(role), unwritten);
        break;
    }
    return ULPIAN_OK;
}

static ulpian_status run_once(ul_trial *trial, ul_outcome *outcome, ulpian_error *error) {
    const ul_traces *traces = &trial->traces;
    UL_TRY(run_watched(trial, UL_POISON, outcome, error));
    ulpian_status status = check(trial, error);
    /* The problem is valid, which leaves the contract that the backend declared. */
    if (status == ULPIAN_INVALID) {
        ul_outcome_set(outcome, ULPIAN_ERROR, UL_NO_SYMPTOM, ULPIAN_ROLES, "%s", error->message);
        return ULPIAN_OK;
    }
    UL_TRY(status);
    ul_outcome_judge(outcome, trial->judged, &trial->result);
    ulpian_role role = outcome->facts.role;
    bool within_bounds = ul_is_within_bounds(outcome->facts.verdict);
    if (within_bounds && !traces->symptom) UL_TRY(find_unwritten(trial, outcome, error));
    if (traces->symptom)
        ul_outcome_set(outcome, ULPIAN_WRONG, traces->symptom, traces->role, "the backend %s", traces->text);
    else if (!within_bounds && role < ULPIAN_ROLES && traces->outputs[role].poisoned)
        ul_outcome_set(outcome, ULPIAN_WRONG, UL_UNWRITTEN, role,
                       "%s: %" PRId64 " of %" PRId64 " elements still hold the poison that they started with",
                       ulpian_role_name(role), traces->outputs[role].poisoned,
                       trial->result.outputs[role].elements);
    return ULPIAN_OK;
}

/* Sets `passed` to the number of runs before the one that failed. */
static ulpian_status run_repeats(ul_trial *trial, int64_t repeat, int64_t *passed, ul_outcome *outcome,
                                 ulpian_error *error) {
    uint64_t first[ULPIAN_ROLES] = {0};
    for (*passed = 0; *passed < repeat; ++*passed) {
        UL_TRY(run_once(trial, outcome, error));
        if (!ul_is_within_bounds(outcome->facts.verdict)) break;
        UL_EACH_BIT (role, trial->judged->outputs) {
            if (*passed == 0) first[role] = trial->traces.outputs[role].checksum;
            if (first[role] == trial->traces.outputs[role].checksum || !trial->contract.deterministic)
                continue;
            ul_outcome_set(outcome, ULPIAN_WRONG, UL_BITS_DIFFER, role,
                           "%s: the bits differ from the first run's, though the contract is deterministic",
                           ulpian_role_name(role));
            return ULPIAN_OK;
        }
    }
    return ULPIAN_OK;
}

bool ul_trial_rerun(ul_trial *trial, uint64_t seed, ul_paint padding, ul_paint outputs, ul_paint workspace) {
    static ul_outcome ignored;
    ul_stage *stage = &trial->stage;
    return !trial->spent && ul_stage_fill(stage, seed, padding, NULL) == ULPIAN_OK &&
           ul_stage_arm(stage, outputs, workspace, NULL) == ULPIAN_OK && !device_lost(trial, NULL) &&
           call_backend(trial, &ignored) == ULPIAN_OK && check(trial, NULL) == ULPIAN_OK;
}

ulpian_status ul_trial_run_seed(ul_trial *trial, uint64_t seed, ul_outcome *outcome, ulpian_error *error) {
    static ul_outcome other;
    other.facts = (ul_facts){.seed = seed};
    ul_enter(trial->shared, UL_FILLING);
    UL_TRY(ul_stage_fill(&trial->stage, seed, UL_PADDING, error));
    ulpian_status status = run_watched(trial, UL_POISON, &other, error);
    if (other.facts.verdict == ULPIAN_PASS) return status == ULPIAN_OK ? check(trial, error) : status;
    ul_outcome_set(outcome, other.facts.verdict == ULPIAN_CRASH ? ULPIAN_CRASH : ULPIAN_ERROR, UL_NO_SYMPTOM,
                   ULPIAN_ROLES, "with seed=%" PRIu64 ", to measure the error: %.400s", seed, other.message);
    error->message[0] = '\0';
    return STOP;
}

/* Diagnosing and measuring both need the judged tensors first, and then overwrite them. */
static ulpian_status examine(ul_trial *trial, const ul_request *request, int64_t passed, ul_outcome *outcome,
                             ulpian_error *error) {
    const bool fault = ul_is_fault(outcome->facts.verdict), diagnose = fault && request->diagnose;
    const bool measure = request->measure >= (fault ? UL_MEASURE_FAILURES : UL_MEASURE_ALL);
    if (measure) UL_TRY(ul_measure_own_run(trial, outcome, error));
    if (diagnose) {
        ul_enter(trial->shared, UL_DIAGNOSING);
        ul_inquest(trial, passed, outcome);
    }
    if (measure && !trial->spent) UL_TRY(ul_measure_fixed_seeds(trial, outcome, error));
    if (diagnose && passed == 0) ul_try_out_of_place(trial, outcome);
    return ULPIAN_OK;
}

static ulpian_status attempt(ul_trial *trial, const ul_request *request, ul_outcome *outcome,
                             ulpian_error *error) {
    UL_TRY(set_up(trial, outcome, error));
    int64_t repeat = request->repeat ? request->repeat : trial->settings.repeat, passed = 0;
    ulpian_status status = run_repeats(trial, repeat > 1 ? repeat : 1, &passed, outcome, error);
    if (passed > 0 && passed < repeat) {
        /* Having accepted a case, a backend cannot take that back. */
        if (outcome->facts.verdict == ULPIAN_DECLINED) outcome->facts.verdict = ULPIAN_ERROR;
        size_t length = strlen(outcome->message);
        snprintf(outcome->message + length, sizeof outcome->message - length,
                 ", in run %" PRId64 " of %" PRId64, passed + 1, repeat);
    }
    UL_TRY(status);
    if (outcome->facts.verdict == ULPIAN_ERROR) return ULPIAN_OK;
    if (request->save_to)
        UL_TRY(ul_golden_write(request->save_to, &trial->plan, trial->judged, true, &trial->options.device,
                               error));
    return examine(trial, request, passed, outcome, error);
}

void ul_trial_run(ul_trial *trial, const ul_request *request, ul_outcome *outcome) {
    ul_enter(trial->shared, UL_FILLING);
    ulpian_error error = {""};
    ulpian_status status =
        ul_outcome_begin(outcome, request->line, trial->settings.seed, &trial->plan, &error);
    if (status == ULPIAN_OK) {
        trial->shared->work = (double)trial->plan.problem.axes.count;
        status = attempt(trial, request, outcome, &error);
    }
    if (status == ULPIAN_OK || (status == STOP && !error.message[0])) return;
    if (status == ULPIAN_NO_MEMORY) {
        ul_outcome_set(outcome, ULPIAN_SKIPPED, UL_NO_SYMPTOM, ULPIAN_ROLES, "%s", error.message);
        return;
    }
    trial->spent = true;
    ul_outcome_set(outcome, ULPIAN_SKIPPED, UL_OWN_FAILURE, ULPIAN_ROLES, "Ulpian itself failed: %s",
                   error.message);
}
