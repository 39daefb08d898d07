/* Turns a problem into the one to three jobs that compute it. */
#include "compare/passes.h"

#include "core/interrupt.h"
#include "core/space.h"
#include "core/text.h"
#include "core/unsaved.h"

static ul_special special_rule(const ulpian_problem *problem, const ulpian_contract *contract,
                               ulpian_role role) {
    if (ulpian_role_get_kind(role) == ULPIAN_STATISTIC)
        return problem->members.count == 0 ? UL_SPECIAL_ANYTHING : UL_SPECIAL_OR_NAN;
    /* An infinite scale meets itself in a*x + b. With a computed mean, an xhat near 0 may also have either
     * sign. */
    if (role == ULPIAN_Y)
        return problem->desc.op == ULPIAN_BATCHNORM_INFER ? UL_SPECIAL_OR_NAN : UL_SPECIAL_AFFINE;
    if (role == ULPIAN_DX || role == ULPIAN_DSCALE || ul_may_take_steps(problem)) return UL_SPECIAL_EITHER;
    /* Infinity turns into NaN when it meets a factor that became 0, or a partial sum that overflowed. */
    bool may_be_nan = contract->flush != ULPIAN_FLUSH_NONE || contract->inputs != ULPIAN_INPUTS_EXACT ||
                      contract->intermediate != ULPIAN_NONE || fabs(problem->desc.alpha) < 1;
    for (int f = 0; f < problem->factors; f++)
        may_be_nan |= problem->desc.t[ULPIAN_A + f].dtype == ULPIAN_F64 && contract->arithmetic != ULPIAN_F64;
    return role == ULPIAN_D && may_be_nan ? UL_SPECIAL_OR_NAN : UL_SPECIAL_SAME;
}

static void set_ports(ul_job *job, const ul_evaluation *e, bool check) {
    job->bounded = check;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        ul_port *port = &job->port[role];
        *port = (ul_port){.data = e->problem->desc.t[role].data, .dtype = e->problem->desc.t[role].dtype};
        if (!(e->problem->outputs & ULPIAN_BIT(role))) continue;
        port->bounds = e->bounds ? e->bounds[role] : NULL;
        port->map = e->maps ? e->maps[role] : NULL;
        port->special = (uint8_t)special_rule(e->problem, &e->assumed.contract, role);
        port->check = check;
        port->truncates = e->assumed.contract.rounding == ULPIAN_ROUND_TRUNCATE;
        port->flushes = e->assumed.contract.flush == ULPIAN_FLUSH_ALL;
        job->bounded |= port->bounds != NULL;
    }
}

/* Runs `job` with only the ports in `roles`. */
static ulpian_status run_pass(const ul_evaluation *e, ul_job *job, ul_pass pass, uint32_t roles,
                              ul_tally *tallies, ulpian_error *error) {
    if (job->groups.count == 0) return ULPIAN_OK;
    ul_port all[ULPIAN_ROLES];
    memcpy(all, job->port, sizeof all);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (!(roles & ULPIAN_BIT(role))) job->port[role] = (ul_port){0};
    job->pass = pass;
    job->interrupted = ul_interrupted;
    const ulpian_status status = e->place.engine->run(&e->place.device, job, tallies, error);
    memcpy(job->port, all, sizeof all);
    return ul_interrupt_status(status, error);
}

static void swap_spaces(ulpian_space *a, ulpian_space *b) {
    const ulpian_space saved = *a;
    *a = *b;
    *b = saved;
}

static ulpian_status run_gradients(const ul_evaluation *e, ul_job *job, ul_tally *tallies,
                                   ulpian_error *error) {
    const uint32_t parameters = ULPIAN_BIT(ULPIAN_DSCALE) | ULPIAN_BIT(ULPIAN_DBIAS);
    if (job->model.per_group) return run_pass(e, job, UL_BACKWARD, UINT32_MAX, tallies, error);
    if (e->problem->outputs & parameters) {
        const ul_model own = job->model;
        /* The parameters go first, as dx may replace x or dy. */
        swap_spaces(&job->groups, &job->members);
        job->model = job->column_model;
        UL_TRY(run_pass(e, job, UL_COLUMNS, ~ULPIAN_BIT(ULPIAN_DX), tallies, error));
        swap_spaces(&job->groups, &job->members);
        job->model = own;
    }
    return ul_present(&job->port[ULPIAN_DX]) ? run_pass(e, job, UL_BACKWARD, ~parameters, tallies, error)
                                             : ULPIAN_OK;
}

/* Statistics that were not saved are computed first, with their bounds, and then used as if they had been. */
static ulpian_status run_backward(const ul_evaluation *e, ul_job *job, ul_tally *tallies,
                                  ulpian_error *error) {
    const uint32_t missing = ul_missing_statistics(job);
    const int64_t groups = job->groups.count;
    if (!job->model.per_group) {
        job->column_model = ul_make_model(e->problem, &e->assumed, groups);
        job->column_model.uncertain |= missing != 0;
        if (groups > 0 && e->place.engine->joins(&e->place.device, job))
            return run_pass(e, job, UL_GRADIENTS, UINT32_MAX, tallies, error);
    }
    if (!missing) return run_gradients(e, job, tallies, error);

    void *memory;
    UL_TRY(e->place.engine->alloc(&e->place.device, (size_t)groups * UL_UNSAVED_BYTES, &memory, error));
    ul_keep_statistics(job, missing, memory);
    job->model.given = false;
    ulpian_status status = run_pass(e, job, UL_FORWARD, missing | ULPIAN_BIT(ULPIAN_X), tallies, error);
    job->model.given = true;
    if (status == ULPIAN_OK) status = run_gradients(e, job, tallies, error);
    e->place.engine->release(&e->place.device, memory);
    return status;
}

static ulpian_role larger(const ulpian_problem *problem, ulpian_role a, ulpian_role b) {
    const ulpian_tensor *t = problem->desc.t;
    return t[b].dtype && ulpian_tensor_elements(&t[b]) > ulpian_tensor_elements(&t[a]) ? b : a;
}

static void swap_factors(ul_job *job) {
    ulpian_space *spaces[] = {&job->groups, &job->members, &job->batch, &job->m, &job->n};
    for (size_t s = 0; s < sizeof spaces / sizeof spaces[0]; s++) {
        for (int i = 0; i < spaces[s]->rank; i++) {
            int64_t *stride = spaces[s]->axis[i].stride;
            const int64_t saved = stride[ULPIAN_A];
            stride[ULPIAN_A] = stride[ULPIAN_B];
            stride[ULPIAN_B] = saved;
        }
    }
    const ul_port saved = job->port[ULPIAN_A];
    job->port[ULPIAN_A] = job->port[ULPIAN_B];
    job->port[ULPIAN_B] = saved;
    job->lead = job->lead == ULPIAN_A ? ULPIAN_B : ULPIAN_A;
    swap_spaces(&job->m, &job->n);
}

static ulpian_status run_contraction(const ul_evaluation *e, ul_job *job, ul_tally *tallies,
                                     ulpian_error *error) {
    const ulpian_problem *problem = e->problem;
    job->lead = larger(problem, larger(problem, ULPIAN_A, ULPIAN_B), ULPIAN_B2);
    ul_space_select(&job->groups, &problem->axes, ~problem->reduced);
    ul_space_sort(&job->groups, &job->groups, larger(problem, job->lead, ULPIAN_D));
    ul_space_sort(&job->members, &problem->k, job->lead);
    ul_space_sort(&job->batch, &problem->batch, ULPIAN_D);
    ul_space_sort(&job->m, &problem->m, larger(problem, ULPIAN_A, ULPIAN_D));
    ul_space_sort(&job->n, &problem->n, larger(problem, ULPIAN_B, ULPIAN_D));
    if (problem->factors == 2 && ul_magnitude(ul_innermost(&job->m)->stride[ULPIAN_D]) <
                                     ul_magnitude(ul_innermost(&job->n)->stride[ULPIAN_D]))
        swap_factors(job);
    job->model = ul_make_model(problem, &e->assumed, job->members.count);
    return run_pass(e, job, UL_CONTRACT, problem->desc.beta == 0 ? ~ULPIAN_BIT(ULPIAN_C) : UINT32_MAX,
                    tallies, error);
}

/* An empty tensor may have 2^40 groups of nothing. */
static bool has_work(const ulpian_problem *problem) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (problem->outputs & ULPIAN_BIT(role) && ulpian_tensor_elements(&problem->desc.t[role]) > 0)
            return true;
    return false;
}

ulpian_status ul_evaluate(const ul_evaluation *e, ul_tally *tallies, ulpian_error *error) {
    ul_job job;
    set_ports(&job, e, tallies != NULL);
    if (tallies) memset(tallies, 0, ULPIAN_ROLES * sizeof *tallies);
    if (!has_work(e->problem)) return ULPIAN_OK;
    if (e->problem->info->family == ULPIAN_EINSUM) return run_contraction(e, &job, tallies, error);
    job.lead = ULPIAN_X;
    ul_space_sort(&job.groups, &e->problem->groups, job.lead);
    ul_space_sort(&job.members, &e->problem->members, job.lead);
    job.model = ul_make_model(e->problem, &e->assumed, job.members.count);
    if (e->problem->info->backward) return run_backward(e, &job, tallies, error);
    return run_pass(e, &job, UL_FORWARD, UINT32_MAX, tallies, error);
}
