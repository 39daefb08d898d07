/* The reference and the verdict. A pass takes one evaluation; only a failure is looked at again. */
#include "compare/classic.h"
#include "compare/contract.h"
#include "compare/partners.h"
#include "compare/passes.h"
#include "compare/signs.h"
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
                                  .random_signs = true,
                                  .integer_data = options->integer_data};
    UL_TRY(ul_validate_contract(&e->assumed.contract, error));
    return ul_open_place(&options->device, &e->place, error);
}

/* Measures what the bounds of `outputs` assume of the data. */
static ulpian_status examine(ul_evaluation *e, uint32_t outputs, ulpian_error *error) {
    if (outputs & ul_outputs_using_signs(e->problem))
        UL_TRY(ul_test_signs(&e->place, e->problem, &e->assumed.random_signs, error));
    if (outputs & e->problem->outputs & ULPIAN_BIT(ULPIAN_DX))
        UL_TRY(ul_largest_xhat(&e->place, e->problem, &e->assumed.largest_xhat, error));
    if (outputs & e->problem->outputs & ULPIAN_BIT(ULPIAN_DSCALE))
        UL_TRY(ul_largest(&e->place, &e->problem->desc.t[ULPIAN_DY], &e->assumed.largest_dy, error));
    return ULPIAN_OK;
}

ulpian_status ulpian_reference(const ulpian_problem *problem, const ulpian_options *options,
                               ulpian_error *error) {
    if (!options) options = &DEFAULTS;
    ul_evaluation e;
    UL_TRY(prepare(problem, options, &e, error));
    e.bounds = options->bounds;
    uint32_t bounded = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        bounded |= e.bounds[role] ? ULPIAN_BIT(role) : 0;
    UL_TRY(examine(&e, bounded, error));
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

/*
 * Examining the data can only widen a bound, so what passes before passes after. It is needed only after a
 * failure, or where a map will show how near each element came.
 */
static ulpian_status judge(ul_evaluation *e, ul_tally *tallies, ulpian_error *error) {
    uint32_t mapped = 0;
    uint32_t failed = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        mapped |= e->maps[role] ? ULPIAN_BIT(role) : 0;
    UL_TRY(examine(e, mapped, error));
    UL_TRY(ul_evaluate(e, tallies, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        failed |= tallies[role].failed ? ULPIAN_BIT(role) : 0;
    const ul_assumptions before = e->assumed;
    UL_TRY(examine(e, failed & ~mapped, error));
    const bool widened = e->assumed.random_signs != before.random_signs ||
                         e->assumed.largest_xhat != before.largest_xhat ||
                         e->assumed.largest_dy != before.largest_dy;
    return widened ? ul_evaluate(e, tallies, error) : ULPIAN_OK;
}

/* A failure is only imprecise if it is within both a tenth of the signal and the worst that rounding could
 * do. */
static ulpian_status grade(ul_evaluation *e, const ul_tally *tallies, ulpian_result *result,
                           ulpian_error *error) {
    uint32_t slight = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_output_result *output = &result->outputs[role];
        if (output->failed && tallies[role].gross <= 0.1 * tallies[role].magnitude / (double)output->elements)
            slight |= ULPIAN_BIT(role);
    }
    if (!slight) return ULPIAN_OK;
    ul_tally at_worst[ULPIAN_ROLES];
    e->assumed.worst = true;
    e->maps = NULL;
    UL_TRY(ul_evaluate(e, at_worst, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (slight & ULPIAN_BIT(role) && !at_worst[role].failed)
            result->outputs[role].verdict = ULPIAN_IMPRECISE;
    return ULPIAN_OK;
}

/* Rounding to nearest has no direction. Over many independent sums, errors that lean toward zero show
 * truncation. */
static void test_bias(const ul_evaluation *e, ulpian_result *result) {
    const ulpian_contract *contract = &e->assumed.contract;
    if (contract->accumulation != ULPIAN_ACCUMULATE_NEAREST || contract->inputs != ULPIAN_INPUTS_EXACT ||
        contract->rounding != ULPIAN_ROUND_NEAREST || contract->flush != ULPIAN_FLUSH_NONE)
        return;
    /* In groups of one or two, xhat is 0 or +-1, so every group rounds the same few values. */
    const bool varied_groups = e->problem->groups.count >= 64 && e->problem->members.count > 2;
    /* One element on the other side of a kink outweighs all the rounding. */
    if (e->problem->info->backward && e->problem->desc.act != ULPIAN_ACT_NONE) return;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        ulpian_output_result *output = &result->outputs[role];
        const bool many = role == ULPIAN_D ? output->elements >= 256
                                           : ulpian_role_get_kind(role) == ULPIAN_DATA && varied_groups;
        if (many && output->verdict == ULPIAN_PASS && output->bias < -0.25 && !output->vacuous) {
            output->biased = true;
            output->verdict = ULPIAN_IMPRECISE;
        }
    }
}

static ulpian_status check_bounds(ul_evaluation *e, const ulpian_options *options, ulpian_result *result,
                                  ulpian_error *error) {
    ul_tally tallies[ULPIAN_ROLES];
    e->maps = options->maps;
    e->assumed.judging = true;
    UL_TRY(judge(e, tallies, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (result->judged & ULPIAN_BIT(role))
            result->outputs[role] = ul_summarise(&e->problem->desc.t[role], &tallies[role]);
    if (options->random_data) test_bias(e, result);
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
