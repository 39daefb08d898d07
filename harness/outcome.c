#include "harness/outcome.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdckdint.h>
#include <stdio.h>

bool ul_is_fault(ulpian_verdict verdict) {
    return !ul_is_within_bounds(verdict) && verdict != ULPIAN_DECLINED && verdict != ULPIAN_SKIPPED;
}

bool ul_is_within_bounds(ulpian_verdict verdict) {
    return verdict == ULPIAN_PASS || verdict == ULPIAN_INCONCLUSIVE;
}

bool ul_lacks_size(const ul_facts *facts) {
    for (int i = 0; i < facts->output_count; i++)
        if (facts->outputs[i].verdict != ULPIAN_PASS && !facts->outputs[i].measured) return true;
    return false;
}

const char *ul_symptom_name(ul_symptom symptom) {
    static const char *const names[UL_SYMPTOMS] = {
        [UL_BAD_VALUES] = "values",           [UL_UNWRITTEN] = "unwritten",
        [UL_INPUT_CHANGED] = "input-changed", [UL_STRAY_WRITE] = "stray-write",
        [UL_BITS_DIFFER] = "bits-differ",     [UL_OVER_MAX_MEMORY] = "max-memory",
        [UL_OWN_FAILURE] = "ulpian-failed"};
    return symptom < UL_SYMPTOMS ? names[symptom] : NULL;
}

const char *ul_layout_name(ul_layout_class layout) {
    static const char *const names[UL_LAYOUTS] = {"row-major", "channel-last", "column-major", "other"};
    return layout < UL_LAYOUTS ? names[layout] : NULL;
}

static bool all_have_layout(const ulpian_problem *problem, ulpian_layout layout) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_tensor *t = &problem->desc.t[role];
        ulpian_role_kind kind = ulpian_role_get_kind(role);
        if (t->dtype && (kind == ULPIAN_DATA || kind == ULPIAN_OPERAND) &&
            !ulpian_tensor_has_layout(t, layout))
            return false;
    }
    return true;
}

static ul_layout_class classify_layout(const ulpian_problem *problem) {
    if (all_have_layout(problem, ULPIAN_ROW_MAJOR)) return UL_ROW_MAJOR;
    if (all_have_layout(problem, ULPIAN_CHANNEL_LAST)) return UL_CHANNEL_LAST;
    return all_have_layout(problem, ULPIAN_COLUMN_MAJOR) ? UL_COLUMN_MAJOR : UL_OTHER_STRIDES;
}

void ul_outcome_init(ul_outcome *outcome, const ulpian_problem *problem, uint64_t seed) {
    const ulpian_desc *desc = &problem->desc;
    outcome->facts = (ul_facts){.verdict = ULPIAN_SKIPPED,
                                .role = ULPIAN_ROLES,
                                .op = desc->op,
                                .dtype = desc->t[desc->op == ULPIAN_CONTRACTION ? ULPIAN_A : ULPIAN_X].dtype,
                                .layout = classify_layout(problem),
                                .seed = seed};
    int64_t *total = &outcome->facts.elements;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (desc->t[role].dtype && ckd_add(total, *total, ulpian_tensor_elements(&desc->t[role])))
            *total = INT64_MAX;
    outcome->message[0] = '\0';
    outcome->diagnosis.mismatch_count = outcome->diagnosis.cause_count = 0;
}

ulpian_status ul_outcome_begin(ul_outcome *outcome, const char *line, uint64_t run_seed, ulpian_plan *plan,
                               ulpian_error *error) {
    ulpian_status status = ulpian_plan_from_line(line, plan, error);
    if (status == ULPIAN_OK)
        ul_outcome_init(outcome, &plan->problem, ulpian_plan_seed(plan, run_seed));
    else
        *outcome = (ul_outcome){.facts = {.verdict = ULPIAN_SKIPPED, .role = ULPIAN_ROLES}};
    return status;
}

void ul_outcome_set(ul_outcome *outcome, ulpian_verdict verdict, ul_symptom symptom, ulpian_role role,
                    const char *format, ...) {
    outcome->facts.verdict = verdict;
    outcome->facts.symptom = symptom;
    outcome->facts.role = role;
    outcome->facts.vacuous = false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->message, sizeof outcome->message, format, arguments);
    va_end(arguments);
}

static void describe(const ulpian_output_result *r, const ulpian_tensor *tensor, char *text, size_t size) {
    if (r->noisy) {
        snprintf(
            text, size,
            "every element is within its bound, but a sample errs %.2g times as much as rounding explains",
            r->nrms);
        return;
    }
    if (r->failed == 0 && r->biased) {
        snprintf(text, size, "every element is within its bound, but the errors lean %s zero (bias %.2g)",
                 r->bias < 0 ? "toward" : "away from", r->bias);
        return;
    }
    if (r->failed == 0) {
        snprintf(text, size, "the normalised RMS error is %.3g", r->nrms);
        return;
    }
    char index[ULPIAN_MAX_RANK * 22] = "", excess[48] = "";
    for (int i = 0, at = 0; i < tensor->rank; i++)
        at += snprintf(index + at, sizeof index - at, "%s%" PRId64, i ? "," : "", r->index[i]);
    if (isfinite(r->ratio)) snprintf(excess, sizeof excess, " (%.3g times the bound)", r->ratio);
    int digits = tensor->dtype == ULPIAN_F64 ? 17 : 9;
    snprintf(text, size, "%" PRId64 " of %" PRId64 " elements fail; the worst, [%s], is %.*g for %.*g%s",
             r->failed, r->elements, index, digits, r->got, digits, r->expected, excess);
}

void ul_outcome_judge(ul_outcome *outcome, const ulpian_problem *problem, const ulpian_result *result) {
    ul_facts *facts = &outcome->facts;
    /* A repeat that passes does not decide what an earlier one left open. */
    if (facts->verdict == ULPIAN_INCONCLUSIVE && result->verdict == ULPIAN_PASS) return;
    ulpian_role first = ULPIAN_ROLES;
    facts->output_count = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!(result->judged & ULPIAN_BIT(role))) continue;
        const ulpian_output_result *r = &result->outputs[role];
        if (!(r->ratio <= facts->ratio)) facts->ratio = isnan(r->ratio) ? INFINITY : r->ratio;
        facts->outputs[facts->output_count++] = (ul_output_facts){.unjudged = r->unjudged,
                                                                  .role = role,
                                                                  .dtype = problem->desc.t[role].dtype,
                                                                  .verdict = r->verdict};
        bool decides = r->verdict != ULPIAN_PASS && ul_is_fault(r->verdict) == ul_is_fault(result->verdict);
        if (decides && first == ULPIAN_ROLES) first = role;
    }
    facts->contract = result->contract;
    facts->verdict = result->verdict;
    facts->vacuous = result->vacuous;
    if (first == ULPIAN_ROLES) return;
    if (result->verdict == ULPIAN_INCONCLUSIVE) {
        ulpian_error why = {""};
        ulpian_require_judged(result, &why);
        ul_outcome_set(outcome, result->verdict, UL_NO_SYMPTOM, first, "%s", why.message);
        return;
    }
    char text[sizeof outcome->message];
    describe(&result->outputs[first], &problem->desc.t[first], text, sizeof text);
    ul_outcome_set(outcome, result->verdict, UL_BAD_VALUES, first, "%s: %s", ulpian_role_name(first), text);
}
