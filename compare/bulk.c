#include "compare/bulk.h"

#include "compare/examine.h"
#include "core/contraction_formulas.h"
#include "core/text.h"

static bool rounds_to_nearest(const ulpian_contract *contract) {
    return contract->accumulation == ULPIAN_ACCUMULATE_NEAREST && contract->inputs == ULPIAN_INPUTS_EXACT &&
           contract->rounding == ULPIAN_ROUND_NEAREST && contract->flush == ULPIAN_FLUSH_NONE;
}

ulpian_status ul_test_bias(const ul_evaluation *e, ulpian_result *result, ulpian_error *error) {
    const ulpian_problem *problem = e->problem;
    /* In groups of one or two, xhat is 0 or +-1, so every group rounds the same few values. */
    const bool varied_groups = problem->groups.count >= 64 && problem->members.count > 2;
    /* One element on the other side of a kink outweighs all the rounding. */
    const bool kinked = problem->info->backward && problem->desc.act != ULPIAN_ACT_NONE;
    if (!rounds_to_nearest(&e->assumed.contract) || kinked) return ULPIAN_OK;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        ulpian_output_result *output = &result->outputs[role];
        const bool many = role == ULPIAN_D ? output->elements >= 256
                                           : ulpian_role_get_kind(role) == ULPIAN_DATA && varied_groups;
        if (!many || output->verdict != ULPIAN_PASS || output->bias >= -0.25 || output->vacuous) continue;
        /* A long sum of one sign loses its smallest terms, so it leans toward zero by right. */
        const ul_point worst = ul_point_at(problem, role, output->index);
        ul_examination found;
        UL_TRY(ul_examine(e, role, &worst, &found, error));
        if (found.leans) continue;
        output->biased = true;
        output->verdict = ULPIAN_IMPRECISE;
    }
    return ULPIAN_OK;
}

enum { MOST_SAMPLES = 64, LEAST_SAMPLES = 8, MOST_TERMS = 1 << 22, MARKS = 64 };

/* A bound lies at least this many deviations of a correct kernel's error from the reference. */
static const double DEVIATIONS = 6;

typedef struct {
    const ul_evaluation *e;
    ul_line_reader reader;
    /* Of each independent element: some of its terms, in units of their sum's binade. */
    double marks[MOST_SAMPLES][MARKS];
    int count;
    double squares; /* of each one's error over its bound, both without drift */
    double worst;   /* any element's error over the bound that its own terms give it */
} sample;

/* Two sums that share many terms share many rounding errors, so they are one sample and not two. */
static bool is_independent(sample *s, const double *terms, double size, double spacing) {
    double *marks = s->marks[s->count];
    int nonzero = 0;
    for (int i = 0; i < MARKS; i++) {
        marks[i] = fabs(terms[i * s->reader.space.count / MARKS]) / ul_binade(size);
        nonzero += marks[i] != 0;
    }
    for (int other = 0; other < s->count; other++) {
        int shared = 0;
        for (int i = 0; i < MARKS; i++)
            shared +=
                marks[i] != 0 && s->marks[other][i] != 0 && fabs(marks[i] - s->marks[other][i]) < spacing;
        if (shared * 4 > nonzero) return false;
    }
    return nonzero >= 8;
}

static ul_model widened_model(const ul_evaluation *e, ul_widening widening) {
    ul_assumptions assumed = e->assumed;
    assumed.widening[UL_SUM_OF_OUTPUT] = widening;
    return ul_make_model(e->problem, &assumed, e->problem->k.count);
}

static ulpian_status add_sample(sample *s, const ul_point *at, ulpian_error *error) {
    const ul_evaluation *e = s->e;
    const double *terms = s->reader.line[0];
    ul_product_facts facts;
    double got;
    ul_model model = widened_model(e, (ul_widening){0});
    UL_TRY(ul_read_products(&s->reader, at, model.fragile, &facts, error));
    UL_TRY(ul_read_element(&s->reader, ULPIAN_D, at, 0, &got, error));
    long double wide_sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < s->reader.space.count; i++) {
        wide_sum += terms[i];
        squares += terms[i] * terms[i];
    }
    const double sum = (double)wide_sum, root = ul_root(squares);
    const ul_estimate expected = ul_contract(&model, sum, squares, root, facts.c);
    if (!ul_finite(expected.value + got) || facts.fragile || expected.bound == 0 ||
        ul_is_unjudged(expected.bound))
        return ULPIAN_OK;
    const ul_port port = {.dtype = e->problem->desc.t[ULPIAN_D].dtype,
                          .truncates = e->assumed.contract.rounding == ULPIAN_ROUND_TRUNCATE,
                          .flushes = e->assumed.contract.flush == ULPIAN_FLUSH_ALL};
    const double excess = ul_excess(&port, got, expected.value);
    const bool independent = is_independent(s, terms, ul_max(fabs(sum), root), model.u);
    if (!independent && excess <= expected.bound) return ULPIAN_OK;

    ul_widening own;
    ul_profile profile;
    UL_TRY(ul_examine_products(e, &s->reader, at, facts, &own, &profile, error));
    model = widened_model(e, own);
    s->worst = ul_max(s->worst, excess / ul_contract(&model, sum, squares, root, facts.c).bound);
    /* Drift is not independent from one element to the next, so elements with more than chance are left out.
     */
    if (!independent || own.drift > 4 * model.u * model.root_count) return ULPIAN_OK;
    model = widened_model(e, (ul_widening){.stretch = own.stretch});
    const double random = ul_max(0, excess - fabs(model.alpha) * profile.lean * profile.unit);
    /* A sum that gets near its final size early errs by more than one that grows steadily. */
    const double early = ul_max(1, profile.walk / (profile.sum / sqrt(3) + 2 * profile.root));
    const double ratio = random / (early * ul_contract(&model, sum, squares, root, facts.c).bound);
    s->squares += ratio * ratio;
    s->count++;
    return ULPIAN_OK;
}

static ulpian_status take_sample(sample *s, int64_t elements, ulpian_error *error) {
    enum { PRIME = 15485863 }; /* a step that no layout lines up with */
    const ulpian_problem *problem = s->e->problem;
    UL_TRY(ul_open_lines(&s->e->place, problem, problem->reduced, &s->reader, error));
    const int64_t size = ul_lesser(ul_lesser(MOST_SAMPLES, elements), MOST_TERMS / problem->k.count);
    for (int64_t i = 0; i < size; i++) {
        ul_point at = {0};
        ul_point_move(problem, ul_axes_of(problem, ULPIAN_D), i * PRIME % elements, &at);
        UL_TRY(add_sample(s, &at, error));
    }
    return ULPIAN_OK;
}

ulpian_status ul_test_noise(const ul_evaluation *e, ulpian_result *result, ulpian_error *error) {
    const ulpian_problem *problem = e->problem;
    const ulpian_contract *contract = &e->assumed.contract;
    ulpian_output_result *d = &result->outputs[ULPIAN_D];
    if (problem->desc.op != ULPIAN_CONTRACTION || d->verdict != ULPIAN_PASS || d->elements < 2 ||
        problem->k.count <= UL_MOST_SHORT_SUM || problem->k.count > MOST_TERMS ||
        !ul_can_read_lines(problem, problem->reduced))
        return ULPIAN_OK;
    /* Only then are the errors those of many small roundings, with a deviation that the bound tells. */
    const bool plain = rounds_to_nearest(contract) && contract->intermediate == ULPIAN_NONE &&
                       ul_size(contract->arithmetic) >= 4;
    const double likely_worst = ul_max(0.45, sqrt(2 * log((double)d->elements)) / DEVIATIONS);
    /* One element's drift has widened the bounds of all, so some others are held to their own. */
    const bool widened = e->assumed.widening[UL_SUM_OF_OUTPUT].drift > 0;
    if (!widened && !(plain && d->ratio > likely_worst)) return ULPIAN_OK;

    sample s = {.e = e};
    const ulpian_status status = take_sample(&s, d->elements, error);
    ul_close_lines(&s.reader);
    UL_TRY(status);
    const double rms = s.count ? DEVIATIONS * sqrt(s.squares / s.count) : 0;
    /* The rms of m normal errors has a deviation of 1 / sqrt(2m). This allows for six and a half of those. */
    const bool loud = plain && s.count >= LEAST_SAMPLES && rms > 1 + 6.5 / sqrt(2 * s.count);
    if (!loud && s.worst <= 1) return ULPIAN_OK;
    d->noisy = true;
    d->nrms = loud ? rms : s.worst;
    d->verdict = ULPIAN_IMPRECISE;
    return ULPIAN_OK;
}
