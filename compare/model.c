/* From a contract to the coefficients of the bounds. docs/numerics.md derives each of them. */
#include "compare/model.h"

#include "core/geometry.h"

static double smallest_step(ulpian_dtype dtype, ulpian_flush flush) {
    /* f64 stops short of its true floor, because subnormal operands are slow on some CPUs. */
    if (dtype == ULPIAN_F64) return 0x1p-1000;
    return flush == ULPIAN_FLUSH_NONE ? ul_ulp(dtype, 0) : ul_min_normal(dtype);
}

static double default_chain(const ulpian_problem *problem, double terms) {
    return problem->info->family == ULPIAN_EINSUM ? terms : ul_min(terms, 64 + 2 * sqrt(terms));
}

static void set_arithmetic(ul_model *model, const ulpian_problem *problem, const ul_assumptions *assumed) {
    const ulpian_contract *contract = &assumed->contract;
    const double n = model->count;
    const double u = ul_roundoff(contract->arithmetic);
    const double own_u = ul_roundoff(ULPIAN_F64); /* the reference rounds too */
    const bool truncates = contract->accumulation == ULPIAN_ACCUMULATE_MATRIX_UNIT;
    double chain = contract->chain ? ul_min(n, (double)contract->chain) : default_chain(problem, n);
    if (assumed->worst) chain = 4 * n;

    model->u = u + own_u;
    model->tiny = smallest_step(contract->arithmetic, contract->flush);
    model->flushed = contract->flush == ULPIAN_FLUSH_NONE ? 0 : model->tiny;
    model->largest = ul_max_finite(contract->arithmetic);
    model->h = (truncates ? 2 * u : u) * (4 + chain / 2) + own_u * (4 + default_chain(problem, n) / 2);
    model->chain_tiny = (2 + chain) * model->tiny;
    model->exact = assumed->integer_data ? 1 / u : -1;

    const double random = model->u * (4 + 4 * sqrt(n) + (truncates ? n / 3 : 0));
    model->sum = (ul_sum_rule){model->h, model->h * model->root_count, random, random, (2 + n) * model->tiny};
}

bool ul_may_take_steps(const ulpian_problem *problem) {
    for (int i = 0; i < problem->k.rank && problem->factors == 2; i++)
        if (!problem->k.axis[i].stride[ULPIAN_A] || !problem->k.axis[i].stride[ULPIAN_B]) return true;
    return problem->factors == 3;
}

static void add_intermediate(ul_model *model, const ulpian_problem *problem,
                             const ulpian_contract *contract) {
    const ulpian_dtype dtype = contract->intermediate;
    model->narrow_largest = UL_INFINITY;
    if (dtype == ULPIAN_NONE) return;
    const double u = ul_roundoff(dtype);
    /* Before a bias, the product with the scale is rounded too. In a gradient's term, so are both factors. */
    const double forward_roundings = ul_has(&problem->desc, ULPIAN_BIAS) ? 2 : 1;
    const double term_roundings = problem->factors == 2 && !ul_may_take_steps(problem) ? 1 : 2;
    model->narrow = u * (problem->info->backward ? 2 : forward_roundings) * (1 + u);
    model->narrow_tiny =
        smallest_step(dtype, contract->flush == ULPIAN_FLUSH_ALL ? ULPIAN_FLUSH_ALL : ULPIAN_FLUSH_NONE);
    model->narrow_largest = ul_max_finite(dtype);
    model->exact = ul_min(model->exact, 1 / u);
    model->sum.any_root += term_roundings * u * model->root_count;
    model->sum.random_sum += term_roundings * u;
    model->sum.random_root += 8 * u;
    model->sum.floor += model->count * model->narrow_tiny;
}

static void add_narrowing(ul_model *model, const ulpian_problem *problem, const ulpian_contract *contract) {
    if (contract->inputs == ULPIAN_INPUTS_EXACT) return;
    /* TF32 has f16's precision and bf16's range. Hardware may truncate to any of the three. */
    const ulpian_dtype precision = contract->inputs == ULPIAN_INPUTS_BF16 ? ULPIAN_BF16 : ULPIAN_F16;
    double relative = 0;
    for (int f = 0; f < problem->factors; f++) {
        const ulpian_dtype dtype = problem->desc.t[ULPIAN_A + f].dtype;
        const bool loses_range = contract->inputs == ULPIAN_INPUTS_F16 && dtype != ULPIAN_F16;
        if (ul_roundoff(dtype) < ul_roundoff(precision) || loses_range)
            relative += 2 * ul_roundoff(precision) * (1 + relative);
    }
    if (relative == 0) return;
    model->exact = -1;
    model->sum.any_root += relative * model->root_count;
    model->sum.random_sum += relative;
    model->sum.random_root += 2 * relative;
    model->fragile = model->fragile_size =
        ul_min_normal(contract->inputs == ULPIAN_INPUTS_F16 ? ULPIAN_F16 : ULPIAN_F32);
}

static bool is_modest_power_of_two(double value) {
    return ul_binade(value) == fabs(value) && fabs(value) >= 0x1p-20 && fabs(value) <= 0x1p20;
}

static void set_contraction(ul_model *model, const ulpian_problem *problem, const ulpian_contract *contract) {
    const double alpha = model->alpha = problem->desc.alpha;
    const double beta = model->beta = problem->desc.beta;
    add_narrowing(model, problem, contract);
    /* A factor times alpha, or times a third one, may underflow before it meets a partner of up to 1 / u. */
    if (problem->factors == 3 || fabs(alpha) != 1) model->sum.floor += model->count * model->tiny / model->u;
    /* A product may underflow before or after it is scaled. */
    model->sum.floor *= ul_max(fabs(alpha), 1) + fabs(beta);
    /* BLAS may scale a factor first, and the other factor magnifies what underflow takes from that. */
    if (alpha != 0 && fabs(alpha) != 1)
        model->fragile = model->fragile_size =
            ul_max(model->fragile, ul_min_normal(contract->arithmetic) / ul_min(fabs(alpha), 1));
    if (is_modest_power_of_two(alpha) && (beta == 0 || is_modest_power_of_two(beta)))
        model->exact *= beta == 0 ? fabs(alpha) : ul_min(fabs(alpha), fabs(beta));
    else
        model->exact = -1;

    if (contract->flush == ULPIAN_FLUSH_NONE) return;
    model->fragile = ul_max(model->fragile, ul_min_normal(contract->arithmetic));
    for (int f = 0; f < problem->factors && contract->flush == ULPIAN_FLUSH_ALL; f++)
        model->fragile = ul_max(model->fragile, ul_min_normal(problem->desc.t[ULPIAN_A + f].dtype));
    if (contract->flush == ULPIAN_FLUSH_ALL && beta != 0)
        model->sum.floor += fabs(beta) * ul_min_normal(problem->desc.t[ULPIAN_C].dtype);
    /* A flushed factor loses its whole term, so it must count as large enough for the rule to cover that. */
    model->fragile_size = model->fragile * 8 / ul_min(model->h, model->sum.random_root);
}

static void set_norm(ul_model *model, const ulpian_problem *problem, const ulpian_contract *contract) {
    const ulpian_desc *desc = &problem->desc;
    model->centred = problem->info->family != ULPIAN_RMSNORM;
    model->given = problem->info->backward || desc->op == ULPIAN_BATCHNORM_INFER;
    model->per_group = problem->info->family == ULPIAN_BATCHNORM;
    model->activation = desc->act != ULPIAN_ACT_NONE;
    model->shifted = model->centred && contract->variance == ULPIAN_VARIANCE_SHIFTED;
    model->one_pass = model->centred && contract->variance == ULPIAN_VARIANCE_ONE_PASS;
    model->uncertain = model->flushed > 0 || desc->eps < ul_min_normal(contract->arithmetic);
    model->eps = desc->eps;
    model->most_rstd = 1 / sqrt(ul_max(desc->eps, ul_min_normal(contract->arithmetic)));
    model->low = desc->low;
    model->high = desc->high;
    model->clamp_error =
        ul_max(ul_finite_or_zero(fabs(ulpian_round(contract->arithmetic, desc->low) - desc->low)),
               ul_finite_or_zero(fabs(ulpian_round(contract->arithmetic, desc->high) - desc->high)));
    const bool onnx = desc->running == ULPIAN_RUNNING_ONNX;
    model->keep = onnx ? desc->momentum : 1 - desc->momentum;
    model->blend = onnx ? 1 - desc->momentum : desc->momentum;
    model->unbias = !onnx && model->count > 1 ? model->count / (model->count - 1) : 1;
}

static ul_sum_rule for_any_data(ul_sum_rule rule) {
    return (ul_sum_rule){rule.any_sum, rule.any_root, rule.any_sum, rule.any_root, rule.floor};
}

ul_model ul_make_model(const ulpian_problem *problem, const ul_assumptions *assumed, int64_t terms) {
    const double count = (double)terms;
    ul_model model = {
        .count = count, .inverse_count = 1 / count, .root_count = sqrt(count), .judging = assumed->judging};
    set_arithmetic(&model, problem, assumed);
    model.inverse_u = 1 / model.u;
    add_intermediate(&model, problem, &assumed->contract);
    (problem->info->family == ULPIAN_EINSUM ? set_contraction : set_norm)(&model, problem,
                                                                          &assumed->contract);
    /* The sums inside dx are divided by their length, so the rule for any data is tight enough there. */
    model.inner_sum = for_any_data(model.sum);
    if (!assumed->random_signs || assumed->worst || terms < UL_LEAST_RANDOM_TERMS)
        model.sum = model.inner_sum;
    model.inner_sum.floor *= 1 + assumed->largest_xhat;
    model.sum.floor += count * model.tiny * assumed->largest_dy;
    return model;
}
