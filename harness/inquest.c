/* Why a case failed: from its tensors, and from running it again with one thing changed. */
#include "harness/trial.h"
#include "harness/util.h"

#include <math.h>
#include <string.h>

/* Beyond this, diagnoses may take as long as all the rest of a run: one bug can fail thousands of large
 * cases. */
#define FREE_SECONDS 30

typedef struct {
    ul_paint padding, outputs, workspace;
    const char *id, *summary, *evidence;
} experiment;

static bool passes_with(ul_trial *trial, const experiment *e, uint64_t seed) {
    return ul_trial_rerun(trial, seed, e->padding, e->outputs, e->workspace) &&
           trial->result.verdict == ULPIAN_PASS;
}

static void examine_tensors(ul_trial *trial, ulpian_diagnosis *diagnosis) {
    double start = ul_now(), rest = start - trial->started - trial->diagnosing;
    if (trial->settings.ration_diagnosis && trial->diagnosing > FREE_SECONDS + rest) return;
    if (ulpian_diagnose(trial->judged, &trial->options, &trial->result, diagnosis, NULL) != ULPIAN_OK)
        diagnosis->cause_count = diagnosis->mismatch_count = 0;
    trial->diagnosing += ul_now() - start;
}

/* The last experiment had zeros around the inputs. Its numbers say more of a misread than NaN did. */
static void diagnose_without_nan(ul_trial *trial, ulpian_diagnosis *diagnosis) {
    static ulpian_diagnosis again;
    again.cause_count = 0;
    examine_tensors(trial, &again);
    if (!again.cause_count) return;
    diagnosis->cause_count = again.cause_count;
    memcpy(diagnosis->causes, again.causes, sizeof again.causes);
}

/* Finds out whether the kernel depends on memory that it has no right to read, by zeroing that memory. */
static void experiment_on(ul_trial *trial, ul_outcome *outcome) {
    static const experiment control = {UL_PADDING, UL_POISON, UL_PADDING, NULL, NULL, NULL};
    static const experiment experiments[] = {
        {UL_PADDING, UL_POISON, UL_ZERO, "workspace-assumed-zero",
         "it assumes that the workspace starts as zeros",
         "it passes when the workspace is zeroed, and fails again when it is not"},
        {UL_PADDING, UL_ZERO, UL_PADDING, "accumulates-into-output", "it adds to what the output held before",
         "it passes when the outputs are zeroed, and fails again when they are not"},
        {UL_ZERO, UL_POISON, UL_PADDING, "reads-padding", "it reads beyond the elements of an input",
         "it passes when the memory around the inputs holds zeros, and fails again when that holds NaN"}};
    const ulpian_output_result *r = &trial->result.outputs[outcome->facts.role];
    /* Poison would show as NaN, and a rerun of a case that is large enough to reach a limit is dear. */
    const ulpian_diagnosis *known = &outcome->diagnosis;
    if (known->cause_count && (!isnan(r->got) || strcmp(known->causes[0].id, "launch-limit") == 0)) return;
    /* An element that is never written also passes over zeros, if zero is due. */
    const bool zero_is_due = r->zeros >= r->failed || (r->expected != 0 && fabs(r->expected) <= r->bound);
    const bool plausible[] = {trial->stage.workspace != NULL,
                              isnan(r->got) && (!zero_is_due || outcome->facts.symptom != UL_UNWRITTEN),
                              isnan(r->got)};

    for (size_t i = 0; i < UL_COUNT(experiments); i++) {
        const experiment *e = &experiments[i];
        if (!plausible[i] || !passes_with(trial, e, outcome->facts.seed)) continue;
        if (!passes_with(trial, &control, outcome->facts.seed))
            ulpian_diagnosis_add_cause(&outcome->diagnosis, e->id, e->summary, e->evidence);
        return;
    }
    if (plausible[UL_COUNT(experiments) - 1] && !trial->spent && outcome->facts.symptom == UL_BAD_VALUES)
        diagnose_without_nan(trial, &outcome->diagnosis);
}

/* A store with the wrong address also strays, and then that is the cause. */
static void add_stray_write(ulpian_diagnosis *diagnosis, const char *evidence) {
    const ulpian_cause first = diagnosis->causes[0];
    static const char *const misaddressed[] = {"wrong-strides", "unaligned-access", "index-overflow"};
    ulpian_diagnosis_add_cause(diagnosis, "out-of-bounds-write", "it writes outside its outputs", evidence);
    for (size_t i = 0; i < UL_COUNT(misaddressed) && diagnosis->cause_count > 1; i++) {
        if (strcmp(first.id, misaddressed[i]) != 0) continue;
        diagnosis->causes[1] = diagnosis->causes[0];
        diagnosis->causes[0] = first;
    }
}

void ul_try_out_of_place(ul_trial *trial, ul_outcome *outcome) {
    if (!trial->stage.in_place || outcome->facts.symptom != UL_BAD_VALUES || trial->spent) return;
    static ulpian_plan apart;
    static ul_outcome other;
    apart.source = trial->plan.source;
    apart.source.has_seed = true;
    apart.source.seed = outcome->facts.seed;
    UL_EACH_BIT (role, trial->stage.in_place) {
        const ulpian_tensor *t = &trial->plan.problem.desc.t[role];
        ulpian_case_tensor *stated = &apart.source.t[role];
        *stated = (ulpian_case_tensor){.has_shape = true,
                                       .rank = t->rank,
                                       .dtype = t->dtype,
                                       .stride_count = t->rank,
                                       .offset = apart.source.t[stated->over].offset};
        memcpy(stated->dims, t->dims, sizeof t->dims);
        memcpy(stated->strides, t->strides, sizeof t->strides);
    }
    if (ulpian_case_resolve(&apart.source, &apart, NULL) != ULPIAN_OK) return;
    ul_trial_run(trial, &(ul_request){.line = apart.line}, &other);
    if (other.facts.verdict == ULPIAN_PASS)
        ulpian_diagnosis_add_cause(&outcome->diagnosis, "in-place-hazard",
                                   "it reads an input after overwriting it",
                                   "the same case passes when its outputs have memory of their own");
}

void ul_inquest(ul_trial *trial, int64_t passed, ul_outcome *outcome) {
    ulpian_diagnosis *diagnosis = &outcome->diagnosis;
    if (ul_is_fault(trial->result.verdict)) examine_tensors(trial, diagnosis);
    if (outcome->facts.symptom == UL_STRAY_WRITE)
        add_stray_write(diagnosis, trial->traces.text);
    else if (outcome->facts.symptom == UL_INPUT_CHANGED)
        ulpian_diagnosis_add_cause(diagnosis, "input-changed", "it writes to an input", trial->traces.text);
    else if (passed > 0)
        ulpian_diagnosis_add_cause(diagnosis, "nondeterministic", "its result changes from run to run",
                                   "earlier runs on the same inputs passed");
    else if (ul_is_within_bounds(trial->result.verdict))
        ulpian_diagnosis_add_cause(diagnosis, "unwritten", "it leaves elements unwritten",
                                   "they keep whatever the output held before the run");
    else
        experiment_on(trial, outcome);
}
