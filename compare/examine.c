/* Which sums lie behind an element of each output, and what their profiles add to its bound. */
#include "compare/examine.h"

#include "core/geometry.h"
#include "core/text.h"

static const ul_widening ANY_DATA = {.drift = UL_INFINITY};

typedef struct {
    const ul_evaluation *e;
    const ul_point *at;
    ul_line_reader reader;
    ul_examination *found;
    ulpian_error *error;
} examiner;

static ul_summation summation_of(const ul_evaluation *e, const ul_line_reader *reader) {
    const ulpian_contract *contract = &e->assumed.contract;
    const double count = (double)reader->space.count;
    return (ul_summation){
        .space = &reader->space,
        .u = ul_roundoff(contract->arithmetic) + ul_roundoff(ULPIAN_F64),
        .chain = ul_may_be_one_loop(contract, count) ? count : ul_chain(e->problem, contract, count),
        .truncates = contract->accumulation == ULPIAN_ACCUMULATE_MATRIX_UNIT};
}

/* The roundoff of the type that a term's factors may be cut to, or 0. */
static double narrow_roundoff(const ulpian_contract *contract) {
    if (contract->inputs != ULPIAN_INPUTS_EXACT)
        return ul_roundoff(contract->inputs == ULPIAN_INPUTS_BF16 ? ULPIAN_BF16 : ULPIAN_F16);
    return contract->intermediate == ULPIAN_NONE ? 0 : ul_roundoff(contract->intermediate);
}

static ulpian_status profile_terms(const ul_summation *how, double *terms, double carried,
                                   ul_profile *profile, ulpian_error *error) {
    if (ul_profile_sum(how, terms, carried, profile)) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_NO_MEMORY, "out of memory while examining the terms of a sum");
}

static ul_widening widening_of(const ul_evaluation *e, const ul_summation *how, const ul_profile *p) {
    if (p->root == 0) return (ul_widening){0};
    if (p->periodic) return ANY_DATA;
    /* The rule counts a rounding at the size of the root for every term. Only a chain of them is at that of
     * the partial sums. */
    const double beyond_sum = (p->walk - p->sum) / p->root;
    const double stretch = narrow_roundoff(&e->assumed.contract) > 0
                               ? ul_max(beyond_sum, p->repeats)
                               : beyond_sum * sqrt(how->chain / (double)how->space->count);
    return (ul_widening){.drift = p->drift / (p->sum + p->root), .stretch = stretch};
}

static void note(examiner *x, ul_sum_kind kind, const ul_summation *how, const ul_profile *p,
                 ul_widening widening) {
    ul_widening *noted = &x->found->widening[kind];
    noted->drift = ul_max(noted->drift, widening.drift);
    noted->stretch = ul_max(noted->stretch, widening.stretch);
    const double chance = how->u * sqrt((double)how->space->count);
    x->found->marked |= widening.drift > 6 * chance || widening.stretch > UL_MOST_TREND;
    x->found->leans |= p->lean > 0.3 * chance * (p->sum + 2 * p->root) || widening.drift == UL_INFINITY;
}

static void assume_any_data(examiner *x, ul_sum_kind kind) {
    x->found->widening[kind] = ANY_DATA;
    x->found->marked = x->found->leans = true;
}

/* The sums of x - shift, and of (x - centre)^2. */
static ulpian_status examine_moments(examiner *x, double shift, double centre) {
    const ul_summation how = summation_of(x->e, &x->reader);
    const int64_t count = how.space->count;
    const double *values = x->reader.line[0];
    double *terms = x->reader.line[2];
    ul_profile p;
    if (x->e->problem->info->family != ULPIAN_RMSNORM) {
        for (int64_t i = 0; i < count; i++)
            terms[i] = values[i] - shift;
        UL_TRY(profile_terms(&how, terms, 0, &p, x->error));
        /* On sorted data, each step of a running mean is the same, and so is its rounding error. */
        const ul_widening of_mean = {p.drift / ul_max(p.sum, p.centred_root * sqrt((double)count)), p.trend};
        if (p.root > 0)
            note(x, UL_SUM_OF_STATISTICS, &how, &p,
                 p.periodic || p.trend > UL_MOST_TREND ? ANY_DATA : of_mean);
    }
    for (int64_t i = 0; i < count; i++)
        terms[i] = (values[i] - centre) * (values[i] - centre);
    UL_TRY(profile_terms(&how, terms, 0, &p, x->error));
    if (p.root == 0) return ULPIAN_OK;
    /* A few large squares keep the accumulator near its final size throughout. */
    const double drift = widening_of(x->e, &how, &p).drift * (p.sum + p.root) / p.sum;
    note(x, UL_SUM_OF_STATISTICS, &how, &p,
         (ul_widening){.drift = drift + 3 * how.u * sqrt(how.chain) * p.root / p.sum});
    return ULPIAN_OK;
}

static ulpian_status examine_statistics(examiner *x) {
    double *values = x->reader.line[0];
    UL_TRY(ul_read_line(&x->reader, ULPIAN_X, x->at, 0, values, x->error));
    if (x->e->problem->info->family == ULPIAN_RMSNORM) return examine_moments(x, 0, 0);
    UL_TRY(examine_moments(x, 0, ul_line_mean(values, x->reader.space.count)));
    switch (x->e->assumed.contract.variance) {
    case ULPIAN_VARIANCE_SHIFTED: return examine_moments(x, values[0], values[0]);
    case ULPIAN_VARIANCE_ONE_PASS: return examine_moments(x, 0, 0);
    default: return ULPIAN_OK;
    }
}

/* The sum of line[0], times `factor` if there is one. */
static ulpian_status examine_product(examiner *x, ul_sum_kind kind, const double *factor) {
    const int64_t count = x->reader.space.count;
    const double *g = x->reader.line[0];
    double *terms = x->reader.line[2];
    for (int64_t i = 0; i < count; i++)
        terms[i] = g[i] * (factor ? factor[i] : 1);
    const double narrow = narrow_roundoff(&x->e->assumed.contract);
    if (narrow > 0 && (ul_narrows_alike(terms, g, count, narrow) ||
                       (factor && ul_narrows_alike(terms, factor, count, narrow)))) {
        assume_any_data(x, kind);
        return ULPIAN_OK;
    }
    const ul_summation how = summation_of(x->e, &x->reader);
    ul_profile p;
    UL_TRY(profile_terms(&how, terms, 0, &p, x->error));
    note(x, kind, &how, &p, widening_of(x->e, &how, &p));
    return ULPIAN_OK;
}

static ulpian_status examine_gradient(examiner *x, ul_sum_kind kind) {
    const ulpian_problem *problem = x->e->problem;
    double *const *line = x->reader.line;
    if (kind == UL_SUM_OF_DBIAS && problem->desc.act == ULPIAN_ACT_NONE)
        UL_TRY(ul_read_line(&x->reader, ULPIAN_DY, x->at, 0, line[0], x->error));
    else
        UL_TRY(ul_read_gradient_factors(&x->reader, x->at, x->error));
    if (kind == UL_SUM_OF_DBIAS) return examine_product(x, kind, NULL);
    if (kind == UL_SUM_INSIDE_DX && problem->info->family != ULPIAN_BATCHNORM) {
        UL_TRY(ul_read_line(&x->reader, ULPIAN_SCALE, x->at, 1, line[2], x->error));
        for (int64_t i = 0; i < x->reader.space.count; i++)
            line[0][i] *= line[2][i];
    }
    UL_TRY(examine_product(x, kind, line[1]));
    if (problem->info->family == ULPIAN_RMSNORM || x->reader.summed != problem->reduced) return ULPIAN_OK;
    /* Within a group, a kernel may sum g and g * x instead. */
    UL_TRY(examine_product(x, kind, NULL));
    UL_TRY(ul_read_line(&x->reader, ULPIAN_X, x->at, 0, line[1], x->error));
    return examine_product(x, kind, line[1]);
}

ulpian_status ul_examine_products(const ul_evaluation *e, const ul_line_reader *reader, const ul_point *at,
                                  ul_product_facts facts, ul_widening *widening, ul_profile *profile,
                                  ulpian_error *error) {
    const ulpian_desc *desc = &e->problem->desc;
    const ul_summation how = summation_of(e, reader);
    const double narrow = narrow_roundoff(&e->assumed.contract);
    bool alike = facts.fragile > UL_MOST_FLUSHED;
    for (int f = 0; f < e->problem->factors && narrow > 0 && !alike; f++) {
        UL_TRY(ul_read_line(reader, ULPIAN_A + f, at, 1, reader->line[1], error));
        alike = ul_narrows_alike(reader->line[0], reader->line[1], how.space->count, narrow);
    }
    UL_TRY(profile_terms(&how, reader->line[0], fabs(desc->beta * facts.c / desc->alpha), profile, error));
    *widening = alike ? ANY_DATA : widening_of(e, &how, profile);
    return ULPIAN_OK;
}

static ulpian_status examine_contraction(examiner *x) {
    ul_product_facts facts;
    ul_widening widening;
    ul_profile p;
    const ul_model model = ul_make_model(x->e->problem, &x->e->assumed, x->reader.space.count);
    UL_TRY(ul_read_products(&x->reader, x->at, model.fragile, &facts, x->error));
    UL_TRY(ul_examine_products(x->e, &x->reader, x->at, facts, &widening, &p, x->error));
    const ul_summation how = summation_of(x->e, &x->reader);
    note(x, UL_SUM_OF_OUTPUT, &how, &p, widening);
    return ULPIAN_OK;
}

static ulpian_status examine_over(examiner *x, ul_sum_kind kind, uint32_t summed) {
    const ulpian_problem *problem = x->e->problem;
    if (ul_count(problem, summed) <= UL_MOST_SHORT_SUM) return ULPIAN_OK;
    if (!ul_can_read_lines(problem, summed)) {
        assume_any_data(x, kind);
        return ULPIAN_OK;
    }
    ulpian_status status = ul_open_lines(&x->e->place, problem, summed, &x->reader, x->error);
    if (status == ULPIAN_OK)
        status = kind == UL_SUM_OF_STATISTICS             ? examine_statistics(x)
                 : problem->desc.op == ULPIAN_CONTRACTION ? examine_contraction(x)
                                                          : examine_gradient(x, kind);
    ul_close_lines(&x->reader);
    return status;
}

static bool computes_statistics(const ulpian_problem *problem) {
    const ulpian_desc *desc = &problem->desc;
    if (desc->op == ULPIAN_CONTRACTION || desc->op == ULPIAN_BATCHNORM_INFER) return false;
    const bool has_mean = ul_has(desc, ULPIAN_MEAN) || problem->info->family == ULPIAN_RMSNORM;
    return !problem->info->backward || !has_mean || !(ul_has(desc, ULPIAN_RSTD) || ul_has(desc, ULPIAN_VAR));
}

ulpian_status ul_examine(const ul_evaluation *e, ulpian_role role, const ul_point *at, ul_examination *found,
                         ulpian_error *error) {
    const ulpian_problem *problem = e->problem;
    *found = (ul_examination){0};
    if (problem->axes.count == 0) return ULPIAN_OK;
    examiner x = {.e = e, .at = at, .found = found, .error = error};
    if (computes_statistics(problem)) UL_TRY(examine_over(&x, UL_SUM_OF_STATISTICS, problem->reduced));
    const uint32_t others = ul_axes_of(problem, ULPIAN_X) & ~ul_axes_of(problem, role);
    switch (role) {
    case ULPIAN_D: return examine_over(&x, UL_SUM_OF_OUTPUT, problem->reduced);
    case ULPIAN_DX: return examine_over(&x, UL_SUM_INSIDE_DX, problem->reduced);
    case ULPIAN_DBIAS: return examine_over(&x, UL_SUM_OF_DBIAS, others);
    case ULPIAN_DSCALE: return examine_over(&x, UL_SUM_OF_OUTPUT, others);
    default: return ULPIAN_OK;
    }
}

/* Each rise is by a tenth at least, so that a few of them are enough. */
static bool raise_to(double *value, double wanted) {
    if (!(wanted > *value)) return false;
    *value = ul_max(wanted, 1.1 * *value);
    return true;
}

bool ul_widen(ul_assumptions *assumed, const ul_examination *found) {
    bool changed = false;
    for (int kind = 0; kind < UL_SUM_KINDS; kind++) {
        ul_widening *widening = &assumed->widening[kind];
        if (widening->drift == UL_INFINITY) continue;
        changed |= raise_to(&widening->drift, found->widening[kind].drift);
        changed |= raise_to(&widening->stretch, found->widening[kind].stretch);
    }
    return changed;
}
