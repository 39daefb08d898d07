/* The reference and the verdict. A clear pass takes one evaluation; only a doubt is looked at again. */
#include "compare/bulk.h"
#include "compare/classic.h"
#include "compare/contract.h"
#include "compare/earned.h"
#include "compare/examine.h"
#include "compare/summary.h"
#include "core/interrupt.h"
#include "core/text.h"

static const ulpian_options DEFAULTS;

static ulpian_status prepare(const ulpian_problem *problem, const ulpian_options *options, ul_evaluation *e,
                             ulpian_error *error) {
    *e = (ul_evaluation){.problem = problem};
    if (!problem || !problem->info) {
        ulpian_fail(error, ULPIAN_INVALID, "the problem has not passed ulpian_validate");
        return ULPIAN_INVALID;
    }
    if (!problem->outputs)
        return ulpian_fail(error, ULPIAN_INVALID, "every output of %s is absent: at least one is needed",
                           problem->info->name);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const bool unread = role == ULPIAN_C && problem->desc.beta == 0;
        if ((problem->inputs | problem->outputs) & ULPIAN_BIT(role) && !unread)
            UL_TRY(ul_require_data(&problem->desc.t[role], ulpian_role_name(role), error));
    }
    e->assumed = (ul_assumptions){.contract = options->contract ? *options->contract
                                                                : ulpian_contract_default(problem),
                                  .integer_data = options->integer_data};
    UL_TRY(ul_validate_contract(&e->assumed.contract, error));
    return ul_open_place(&options->device, &e->place, error);
}

/* Without a candidate to point at an element, the first and the middle one stand for an output's data. */
static ulpian_status widen_for_data(ul_evaluation *e, ulpian_role role, ulpian_error *error) {
    const int64_t elements = ulpian_tensor_elements(&e->problem->desc.t[role]);
    for (int64_t position = 0; position < elements; position += elements / 2 + 1) {
        ul_point at = {0};
        ul_point_move(e->problem, ul_axes_of(e->problem, role), position, &at);
        ul_examination found;
        UL_TRY(ul_examine(e, role, &at, &found, error));
        if (found.marked) ul_widen(&e->assumed, &found);
    }
    return ULPIAN_OK;
}

ulpian_status ulpian_reference(const ulpian_problem *problem, const ulpian_options *options,
                               ulpian_error *error) {
    if (!options) options = &DEFAULTS;
    ul_evaluation e;
    UL_TRY(prepare(problem, options, &e, error));
    e.bounds = options->bounds;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (problem->outputs & ULPIAN_BIT(role) && e.bounds[role]) UL_TRY(widen_for_data(&e, role, error));
    return ul_evaluate(&e, NULL, error);
}

static ulpian_status refuse_in_place(const ulpian_problem *problem, ulpian_error *error) {
    const ulpian_tensor *t = problem->desc.t;
    const uint32_t read = problem->inputs & ~(problem->desc.beta == 0 ? ULPIAN_BIT(ULPIAN_C) : 0);
    for (ulpian_role output = 0; output < ULPIAN_ROLES; output++) {
        if (!(problem->outputs & ULPIAN_BIT(output)) || ulpian_tensor_elements(&t[output]) == 0) continue;
        for (ulpian_role input = 0; input < ULPIAN_ROLES; input++)
            if (read & ULPIAN_BIT(input) && t[input].data == t[output].data &&
                ulpian_tensor_elements(&t[input]) > 0)
                return ulpian_fail(
                    error, ULPIAN_INVALID,
                    "%s and %s are both at %p: a check needs a copy of the input as it was before the run",
                    ulpian_role_name(output), ulpian_role_name(input), t[input].data);
    }
    return ULPIAN_OK;
}

/* An element that now passes easily is not written, so its old grade must go. */
static ulpian_status evaluate_again(const ul_evaluation *e, ul_tally *tallies, ulpian_error *error) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!(e->problem->outputs & ULPIAN_BIT(role)) || !e->maps[role]) continue;
        int64_t lowest;
        const int64_t span = ulpian_tensor_span(&e->problem->desc.t[role], &lowest);
        UL_TRY(ulpian_memset(&e->place.device, e->maps[role] + lowest, 0, (size_t)span, error));
    }
    return ul_evaluate(e, tallies, error);
}

/* Widens the bounds to what the terms of each output's worst failure call for. */
static ulpian_status widen_for_failures(ul_evaluation *e, const ul_tally *tallies, bool *widened,
                                        ulpian_error *error) {
    *widened = false;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!tallies[role].failed) continue;
        int64_t index[ULPIAN_MAX_RANK] = {0};
        ulpian_tensor_index(&e->problem->desc.t[role], tallies[role].offset, index);
        const ul_point worst = ul_point_at(e->problem, role, index);
        ul_examination found;
        UL_TRY(ul_examine(e, role, &worst, &found, error));
        /* The drift that independent terms show by chance cannot excuse a larger failure. */
        if (found.marked || tallies[role].ratio < 16) *widened |= ul_widen(&e->assumed, &found);
    }
    return ULPIAN_OK;
}

/* Widening never fails an element that passed, so terms are examined only after a failure. */
static ulpian_status judge(ul_evaluation *e, ul_tally *tallies, uint32_t *wide, ulpian_error *error) {
    enum { MOST_WIDENINGS = 8 };
    e->assumed.measure = UL_BOUND_IF_NARROW;
    UL_TRY(ul_evaluate(e, tallies, error));
    for (int round = 0;; round++) {
        bool widened;
        UL_TRY(widen_for_failures(e, tallies, &widened, error));
        for (int kind = 0; kind < UL_SUM_KINDS && widened && round == MOST_WIDENINGS; kind++)
            e->assumed.widening[kind].drift = UL_INFINITY;
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
            *wide |= tallies[role].unjudged ? ULPIAN_BIT(role) : 0;
        /* Only a norm leaves elements unjudged for the width of their bounds. */
        const bool skipped =
            *wide && e->assumed.measure == UL_BOUND_IF_NARROW && e->problem->desc.op != ULPIAN_CONTRACTION;
        if (skipped) e->assumed.measure = UL_BOUND;
        if (!widened && !skipped) return ULPIAN_OK;
        UL_TRY(evaluate_again(e, tallies, error));
    }
}

/* Where a sum may overflow, it gives infinity or NaN. A finite result did not, so its usual bound holds. */
static ulpian_status judge_finite_results(const ul_evaluation *e, ul_tally *tallies, ulpian_error *error) {
    if (!tallies[ULPIAN_D].unjudged || tallies[ULPIAN_D].failed) return ULPIAN_OK;
    ul_evaluation finite = *e;
    finite.assumed.measure = UL_BOUND_IF_FINITE;
    finite.assumed.widening[UL_SUM_OF_OUTPUT].drift = UL_INFINITY;
    ul_tally found[ULPIAN_ROLES];
    UL_TRY(ul_evaluate(&finite, found, error));
    if (found[ULPIAN_D].failed) tallies[ULPIAN_D] = found[ULPIAN_D];
    return ULPIAN_OK;
}

/* A failure is only imprecise if it is within both a tenth of the signal and the worst that rounding could
 * do. */
static ulpian_status grade(const ul_evaluation *e, const ul_tally *tallies, ulpian_result *result,
                           ulpian_error *error) {
    uint32_t slight = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_output_result *output = &result->outputs[role];
        if (output->failed && tallies[role].gross <= 0.1 * tallies[role].magnitude / (double)output->elements)
            slight |= ULPIAN_BIT(role);
    }
    if (!slight) return ULPIAN_OK;
    ul_evaluation worst = *e;
    worst.assumed.measure = UL_WORST_BOUND;
    worst.maps = NULL;
    ul_tally at_worst[ULPIAN_ROLES];
    UL_TRY(ul_evaluate(&worst, at_worst, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (slight & ULPIAN_BIT(role) && !at_worst[role].failed)
            result->outputs[role].verdict = ULPIAN_IMPRECISE;
    return ULPIAN_OK;
}

static ulpian_status check_bounds(ul_evaluation *e, const ulpian_options *options, ulpian_result *result,
                                  ulpian_error *error) {
    ul_tally tallies[ULPIAN_ROLES];
    e->maps = options->maps;
    e->assumed.judging = true;
    uint32_t wide = 0;
    UL_TRY(judge(e, tallies, &wide, error));
    UL_TRY(judge_finite_results(e, tallies, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (result->judged & ULPIAN_BIT(role))
            result->outputs[role] = ul_summarise(&e->problem->desc.t[role], &tallies[role]);
    if (options->random_data) UL_TRY(ul_test_bias(e, result, error));
    UL_TRY(ul_test_noise(e, result, error));
    UL_TRY(ul_test_distance(e, tallies, wide, result, error));
    return grade(e, tallies, result, error);
}

ulpian_status ulpian_check(const ulpian_problem *problem, const ulpian_options *options,
                           ulpian_result *result, ulpian_error *error) {
    if (!result) return ulpian_fail(error, ULPIAN_INVALID, "the result is NULL");
    /* A caller that ignores the status must not read a pass. */
    *result = (ulpian_result){.verdict = ULPIAN_ERROR};
    if (!options) options = &DEFAULTS;
    ul_evaluation e;
    UL_TRY(prepare(problem, options, &e, error));
    UL_TRY(refuse_in_place(problem, error));
    result->judged = problem->outputs;
    result->contract = e.assumed.contract;
    UL_TRY(options->rule.kind == ULPIAN_RULE_BOUND ? check_bounds(&e, options, result, error)
                                                   : ul_check_classic(problem, options, NULL, result, error));
    /* An empty sum has no other answer than its zeros, so they prove all there is to prove. */
    for (ulpian_role role = ULPIAN_DBIAS; role < ULPIAN_ROLES && problem->axes.count == 0; role++)
        result->outputs[role].vacuous &= result->outputs[role].elements == 0;
    /* Any step above may have left out work without failing. */
    UL_TRY(ul_interrupt_status(ULPIAN_OK, error));
    ul_conclude(result);
    return ULPIAN_OK;
}
