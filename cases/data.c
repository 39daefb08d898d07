/*
 * What each named kind of data puts in each tensor. This is part of the stored format, so it uses only
 * arithmetic that IEEE 754 fixes to the bit: no pow, log or exp.
 */
#include "cases/language.h"
#include "cases/text.h"
#include "core/overlap.h"

#include <float.h>
#include <math.h>

/* The expected sum of squared terms on exact data: a quarter of what fp32 counts exactly. */
#define EXACT_BUDGET 0x1p22
#define INTEGER_SQUARE 2.5 /* the mean square of -2, -1, 1 and 2 */
#define F16_MAX 65504.0
/* Of ULPIAN_SKEWED, roughly. */
#define SKEWED_MEAN 48.0
#define SKEWED_DEVIATION 400.0

typedef struct {
    const ulpian_plan *plan;
    const ulpian_problem *problem;
    uint64_t seed;
} filler;

/* The mean and deviation of a spec's finite values, and how far from its centre they can lie. */
typedef struct {
    double mean, deviation, reach;
} moments;

static bool is_factor(ulpian_role role) {
    return role >= ULPIAN_A && role <= ULPIAN_B2;
}

/* A large input takes the case's data, unless that would hide what the data is meant to show. */
static ulpian_data data_of(const ulpian_case *c, ulpian_role role) {
    if (c->t[role].data.kind) return c->t[role].data;
    if (role == ul_first_role(c->op)) return c->data;
    const ulpian_data uniform = {.kind = ULPIAN_DATA_UNIFORM};
    switch (c->data.kind) {
    case ULPIAN_DATA_OFFSET:
    case ULPIAN_DATA_CONSTANT: return is_factor(role) ? c->data : uniform;
    case ULPIAN_DATA_TINY:
    case ULPIAN_DATA_SUBNORMAL: return role == ULPIAN_C ? c->data : uniform;
    case ULPIAN_DATA_LARGE: return role == ULPIAN_DY ? uniform : c->data;
    case ULPIAN_DATA_SOFTMAX:
    case ULPIAN_DATA_SORTED: return (ulpian_data){.kind = ULPIAN_DATA_POSITIVE};
    case ULPIAN_DATA_SPIKE: return role == ULPIAN_DY ? c->data : uniform;
    case ULPIAN_DATA_GRAM: return role == ULPIAN_DY || role == ULPIAN_B ? c->data : uniform;
    default: return c->data;
    }
}

static uint32_t read_inputs(const ulpian_problem *problem) {
    return problem->desc.beta == 0 ? problem->inputs & ~ULPIAN_BIT(ULPIAN_C) : problem->inputs;
}

static bool is_summed(const ulpian_problem *problem, ulpian_role role, int dimension) {
    const int axis = role >= ULPIAN_A ? problem->modes[role - ULPIAN_A][dimension] : dimension;
    return ul_is_large(role) && problem->reduced >> axis & 1;
}

/* The same elements with the summed axes innermost, and how many elements those axes hold. */
static ulpian_tensor summed_last(const ulpian_problem *problem, ulpian_role role, int64_t *run) {
    const ulpian_tensor *t = &problem->desc.t[role];
    ulpian_tensor view = *t;
    int next = 0;
    *run = 1;
    for (int summed = 0; summed <= 1; summed++) {
        for (int i = 0; i < t->rank; i++) {
            if (is_summed(problem, role, i) != summed) continue;
            view.dims[next] = t->dims[i];
            view.strides[next++] = t->strides[i];
            if (summed) *run *= t->dims[i];
        }
    }
    return view;
}

/* How many elements of `role` one sum takes; or 0, for the whole tensor, if it is not summed. */
static int64_t summed_run(const ulpian_problem *problem, ulpian_role role) {
    int64_t run;
    summed_last(problem, role, &run);
    return run > 1 ? run : 0;
}

/* How many terms go into one element of y, dx or d. */
static double count_terms(const ulpian_problem *problem) {
    if (problem->desc.op == ULPIAN_BATCHNORM_INFER) return 1;
    return fmax(1, (double)(problem->factors ? problem->k.count : problem->members.count));
}

/* The greatest power of two that is at most `value`. */
static double power_below(double value) {
    return value >= DBL_MIN ? ldexp(1, ilogb(value)) : DBL_MIN;
}

static double smallest_normal(ulpian_dtype dtype) {
    return dtype == ULPIAN_F64 ? DBL_MIN : dtype == ULPIAN_F16 ? 0x1p-14 : FLT_MIN;
}

/* The factor that holds the most of a sum's terms; zeros in any other would leave some sums whole. */
static ulpian_role thinned_factor(const ulpian_problem *problem) {
    ulpian_role best = ULPIAN_A;
    int64_t longest = 0, run;
    for (int i = 0; i < problem->factors; i++) {
        summed_last(problem, ULPIAN_A + i, &run);
        if (run <= longest) continue;
        longest = run;
        best = ULPIAN_A + i;
    }
    return best;
}

static double exact_share(const ulpian_problem *problem, ulpian_role role) {
    double squares = count_terms(problem);
    if (problem->factors && role != thinned_factor(problem)) return 1;
    if (problem->info->backward && problem->info->family != ULPIAN_BATCHNORM)
        squares = fmax(squares, (double)problem->groups.count);
    for (int i = 0; i < problem->factors || i == 0; i++)
        squares *= INTEGER_SQUARE;
    return fmin(1, power_below(EXACT_BUDGET / squares));
}

/* About one output in five meets a special value. */
static double special_share(const ulpian_problem *problem) {
    const int sources = problem->factors ? problem->factors : 1 + problem->info->backward;
    return 1 / (4 * sources * count_terms(problem));
}

static ulpian_fill_spec named_spec(const filler *f, ulpian_role role, ulpian_data data) {
    const ulpian_problem *problem = f->problem;
    const ulpian_desc *desc = &problem->desc;
    const double number = ul_data_parameter(&data, desc->t[ul_first_role(desc->op)].dtype);
    ulpian_fill_spec spec = {.seed = ul_hash_pair(f->seed, ul_hash_text(ulpian_role_name(role))),
                             .spread = 1};
    switch (data.kind) {
    case ULPIAN_DATA_NORMAL:
        spec.distribution = ULPIAN_NORMAL;
        spec.spread = number;
        break;
    case ULPIAN_DATA_POSITIVE: spec.centre = spec.spread = number / 2; break;
    case ULPIAN_DATA_OFFSET:
        spec.distribution = ULPIAN_NORMAL;
        spec.centre = number;
        break;
    case ULPIAN_DATA_TINY:
        spec.distribution = ULPIAN_NORMAL;
        spec.spread = sqrt(number * (desc->eps > 0 ? desc->eps : 1e-5));
        break;
    case ULPIAN_DATA_OUTLIERS:
        spec.distribution = ULPIAN_OUTLIERS;
        spec.density = number;
        break;
    case ULPIAN_DATA_CONSTANT:
        spec.distribution = ULPIAN_CONSTANT;
        spec.spread = isnan(number) ? 1 + (double)(spec.seed >> 12) * 0x1p-52 : number;
        break;
    case ULPIAN_DATA_EXACT:
        spec.distribution = ULPIAN_INTEGERS;
        spec.density = !isnan(number) ? number : ul_is_large(role) ? exact_share(problem, role) : 1;
        break;
    case ULPIAN_DATA_SUBNORMAL: spec.spread = smallest_normal(desc->t[role].dtype); break;
    case ULPIAN_DATA_SPECIAL:
        spec.distribution = ULPIAN_SPECIALS;
        spec.density = !isnan(number)                         ? number
                       : is_factor(role) || role <= ULPIAN_DY ? special_share(problem)
                                                              : 0.125;
        break;
    case ULPIAN_DATA_SORTED:
    case ULPIAN_DATA_SPIKE:
        spec.distribution = data.kind == ULPIAN_DATA_SORTED ? ULPIAN_SORTED : ULPIAN_SPIKE;
        spec.period = summed_run(problem, role);
        /* The spike is several times the sum of the rest, and its square still fits fp32 sums exactly. */
        if (data.kind == ULPIAN_DATA_SPIKE)
            spec.spread = fmin(4 * power_below(sqrt(count_terms(problem))), 4096);
        spec.density = 1 / spec.spread;
        break;
    case ULPIAN_DATA_RELU:
        spec.distribution = ULPIAN_RELU;
        spec.spread = number;
        break;
    case ULPIAN_DATA_SOFTMAX:
        spec.distribution = ULPIAN_SKEWED;
        /* A norm's input is left large beside eps. */
        spec.spread = 1 / (SKEWED_MEAN * (is_factor(role) ? count_terms(problem) : 1));
        break;
    case ULPIAN_DATA_PERIODIC:
        spec.distribution = ULPIAN_PERIODIC;
        spec.centre = spec.spread = 0.5;
        spec.density = 1 / number;
        spec.period = summed_run(problem, role);
        break;
    case ULPIAN_DATA_GRAM: {
        /* Both factors draw the same numbers along their sums. */
        const ulpian_role first = ul_first_role(desc->op);
        spec.distribution = role == first ? ULPIAN_NORMAL : ULPIAN_FLIPPED;
        spec.seed = ul_hash_pair(f->seed, ul_hash_text(ulpian_role_name(first)));
        spec.period = summed_run(problem, role);
        break;
    }
    default: spec.spread = number;
    }
    return spec;
}

static moments moments_of(const ulpian_fill_spec *spec) {
    const double spread = fabs(spec->spread), uniform = spread / sqrt(3);
    switch (spec->distribution) {
    case ULPIAN_FLIPPED:
    case ULPIAN_NORMAL: return (moments){spec->centre, spread, 3.5 * spread};
    case ULPIAN_RELU: return (moments){spec->centre + 0.4 * spread, 0.6 * spread, 3.5 * spread};
    case ULPIAN_SKEWED:
        return (moments){spec->centre + SKEWED_MEAN * spread, SKEWED_DEVIATION * spread, 0x1p15 * spread};
    case ULPIAN_CONSTANT: return (moments){spec->centre + spec->spread, 0, 0};
    case ULPIAN_INTEGERS:
        return (moments){spec->centre, spread * sqrt(INTEGER_SQUARE * spec->density), 2 * spread};
    case ULPIAN_OUTLIERS:
        return (moments){spec->centre, uniform * sqrt(1 + 1e4 * spec->density), 100 * spread};
    case ULPIAN_SPIKE: return (moments){spec->centre, 4 * spread * spec->density, spread};
    default: return (moments){spec->centre, uniform, spread};
    }
}

/* The power of two by which the last factor shrinks, so that an f16 result stays in range. */
static double headroom(const filler *f) {
    const ulpian_problem *problem = f->problem;
    if (problem->desc.t[ULPIAN_D].dtype != ULPIAN_F16) return 1;
    const double terms = count_terms(problem);
    double drift = terms, noise = sqrt(terms);
    for (ulpian_role role = ULPIAN_A; role < ULPIAN_A + (ulpian_role)problem->factors; role++) {
        const ulpian_fill_spec spec = named_spec(f, role, data_of(&f->plan->source, role));
        const moments m = moments_of(&spec);
        drift *= fabs(m.mean);
        noise *= sqrt(m.mean * m.mean + m.deviation * m.deviation);
    }
    const double size = fabs(problem->desc.alpha) * (drift + 4 * noise);
    return size > F16_MAX ? power_below(F16_MAX / size) : 1;
}

static ulpian_fill_spec large_spec(const filler *f, ulpian_role role) {
    const ulpian_case *c = &f->plan->source;
    const ulpian_data data = data_of(c, role);
    ulpian_fill_spec spec = named_spec(f, role, data);
    const bool last_factor = is_factor(role) && (int)(role - ULPIAN_A) == f->problem->factors - 1;
    if (last_factor && !c->t[role].data.kind && data.kind != ULPIAN_DATA_EXACT) {
        const double factor = headroom(f);
        spec.centre *= factor;
        spec.spread *= factor;
    }
    return spec;
}

/* Parameters of ordinary size, and statistics near those of x. */
static ulpian_fill_spec small_spec(const filler *f, ulpian_role role) {
    const ulpian_case *c = &f->plan->source;
    const ulpian_dtype dtype = f->problem->desc.t[role].dtype;
    ulpian_fill_spec spec = named_spec(f, role, c->t[role].data);
    if (c->t[role].data.kind) {
        const moments m = moments_of(&spec);
        const bool is_spread = role == ULPIAN_VAR || role == ULPIAN_RSTD || role == ULPIAN_RUNNING_VAR;
        if (is_spread && m.mean < m.reach) spec.centre += 1.125 * m.reach - (m.reach > 0 ? 1 : 2) * m.mean;
        return spec;
    }

    const ulpian_fill_spec of_x = large_spec(f, ULPIAN_X);
    const moments x = moments_of(&of_x);
    const double deviation = x.deviation > 0 ? x.deviation : 1, variance = deviation * deviation;
    switch (role) {
    case ULPIAN_SCALE:
        spec.centre = spec.seed % 4 == 0 ? -1 : 1;
        spec.spread = 0.5;
        break;
    case ULPIAN_BIAS:
        /* An ordinary bias would swallow a subnormal x. */
        spec.spread = data_of(c, ULPIAN_X).kind == ULPIAN_DATA_SUBNORMAL ? 64 * of_x.spread : 0.5;
        break;
    case ULPIAN_MEAN:
    case ULPIAN_RUNNING_MEAN:
        spec.centre = x.mean;
        spec.spread = deviation / 2;
        break;
    default:
        spec.centre =
            role == ULPIAN_RSTD ? 1 / sqrt(fmax(variance + f->problem->desc.eps, FLT_MIN)) : variance;
        spec.centre = fmax(spec.centre, 2 * smallest_normal(dtype));
        if (dtype == ULPIAN_F16) spec.centre = fmin(spec.centre, F16_MAX / 2);
        spec.spread = spec.centre / 2;
    }
    return spec;
}

ulpian_fill_spec ul_data_spec(const ulpian_plan *plan, const ulpian_problem *problem, uint64_t seed,
                              ulpian_role role, ulpian_tensor *view) {
    const filler f = {plan, problem, seed};
    ulpian_fill_spec spec = ul_is_large(role) ? large_spec(&f, role) : small_spec(&f, role);
    if (!(read_inputs(problem) & ULPIAN_BIT(role)) && !plan->source.t[role].data.kind)
        spec = (ulpian_fill_spec){.distribution = ULPIAN_CONSTANT, .centre = NAN};
    int64_t run;
    *view = spec.period ? summed_last(problem, role, &run) : problem->desc.t[role];
    return spec;
}

void ul_plan_vouch(ulpian_plan *plan) {
    const ulpian_problem *problem = &plan->problem;
    plan->integer_data = plan->random_data = true;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!(read_inputs(problem) & ULPIAN_BIT(role))) continue;
        const ulpian_data_kind kind =
            (ul_is_large(role) ? data_of(&plan->source, role) : plan->source.t[role].data).kind;
        if (ul_is_large(role)) plan->integer_data &= kind == ULPIAN_DATA_EXACT;
        /* Elements that share an address are not independent draws. */
        plan->random_data = plan->random_data && kind <= ULPIAN_DATA_POSITIVE &&
                            (!ul_is_large(role) || ul_overlaps_itself(&problem->desc.t[role]) == UL_NO);
    }
}
