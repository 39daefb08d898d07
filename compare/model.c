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

double ul_chain(const ulpian_problem *problem, const ulpian_contract *contract, double terms) {
    return contract->chain ? ul_min(terms, (double)contract->chain) : default_chain(problem, terms);
}

/* The two rules between which a widening moves a sum's bound. */
typedef struct {
    struct {
        double per_sum, per_root;
    } any, independent; /* for any data, and for rounding errors that are independent of one another */
    double floor;
    bool always_any;
} sum_rules;

static sum_rules set_arithmetic(ul_model *model, const ulpian_problem *problem,
                                const ul_assumptions *assumed) {
    const ulpian_contract *contract = &assumed->contract;
    const double n = model->count;
    const double u = ul_roundoff(contract->arithmetic);
    const double own_u = ul_roundoff(ULPIAN_F64); /* the reference rounds too */
    const bool truncates = contract->accumulation == ULPIAN_ACCUMULATE_MATRIX_UNIT;
    const bool worst = assumed->measure == UL_WORST_BOUND;
    const double chain = worst ? 4 * n : ul_chain(problem, contract, n);
    const double own_chain = default_chain(problem, n);

    model->u = u + own_u;
    model->inverse_u = 1 / model->u;
    model->tiny = smallest_step(contract->arithmetic, contract->flush);
    model->flushed = contract->flush == ULPIAN_FLUSH_NONE ? 0 : model->tiny;
    model->largest = ul_max_finite(contract->arithmetic);
    model->chain_tiny = (2 + chain) * model->tiny;
    model->exact = assumed->integer_data ? 1 / u : -1;

    const double h = (truncates ? 2 * u : u) * (4 + chain / 2) + own_u * (4 + own_chain / 2);
    const double per_sum =
        u * (4 + 2 * sqrt(chain) + (truncates ? chain / 3 : 0)) + own_u * (4 + 2 * sqrt(own_chain));
    const double per_root = model->u * (4 + 4 * sqrt(n) + (truncates ? n / 3 : 0));
    return (sum_rules){.any = {h, h * model->root_count},
                       .independent = {per_sum, per_root},
                       .floor = (2 + n) * model->tiny,
                       .always_any = worst || n <= UL_MOST_SHORT_SUM};
}

bool ul_may_take_steps(const ulpian_problem *problem) {
    for (int i = 0; i < problem->k.rank && problem->factors == 2; i++)
        if (!problem->k.axis[i].stride[ULPIAN_A] || !problem->k.axis[i].stride[ULPIAN_B]) return true;
    return problem->factors == 3;
}

static void add_intermediate(ul_model *model, sum_rules *rules, const ulpian_problem *problem,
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
    rules->any.per_root += term_roundings * u * model->root_count;
    rules->independent.per_sum += term_roundings * u;
    rules->independent.per_root += 8 * u;
    rules->floor += model->count * model->narrow_tiny;
}

static void add_narrowing(ul_model *model, sum_rules *rules, const ulpian_problem *problem,
                          const ulpian_contract *contract) {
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
    rules->any.per_root += relative * model->root_count;
    rules->independent.per_sum += relative;
    rules->independent.per_root += 2 * relative;
    model->fragile = model->fragile_size =
        ul_min_normal(contract->inputs == ULPIAN_INPUTS_F16 ? ULPIAN_F16 : ULPIAN_F32);
}

static bool is_modest_power_of_two(double value) {
    return ul_binade(value) == fabs(value) && fabs(value) >= 0x1p-20 && fabs(value) <= 0x1p20;
}

/* `least` is a floor under the coefficient of the sum, until drift takes it higher. */
static ul_sum_rule widen(const sum_rules *rules, ul_widening widening, double least) {
    const ul_sum_rule any = {rules->any.per_sum, rules->any.per_root, rules->floor};
    const ul_sum_rule widened = {
        ul_max(rules->independent.per_sum + widening.drift, least),
        ul_min(rules->independent.per_root * ul_max(1, widening.stretch) + widening.drift, any.per_root),
        rules->floor};
    /* The root is at least the sum over sqrt(n), so `any` allows at least twice its per_sum. */
    const bool beyond = widening.drift >= any.per_sum + any.per_sum;
    return rules->always_any || beyond ? any : widened;
}

static void set_contraction(ul_model *model, sum_rules *rules, const ulpian_problem *problem,
                            const ul_assumptions *assumed) {
    const ulpian_contract *contract = &assumed->contract;
    const double alpha = model->alpha = problem->desc.alpha;
    const double beta = model->beta = problem->desc.beta;
    add_narrowing(model, rules, problem, contract);
    model->sum = widen(rules, assumed->widening[UL_SUM_OF_OUTPUT], 0);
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
    model->fragile_size =
        model->fragile * sqrt(UL_MOST_FLUSHED) / ul_min(rules->any.per_sum, rules->independent.per_root);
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
    model->per_bias = 4 * model->u;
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

/*
 * A kernel that declares no chain may well add a few thousand terms in one loop. So the sums of a norm get
 * room for the independent errors of a chain `times` as long as the default.
 */
static double undeclared_chain(const ul_model *model, const ulpian_problem *problem,
                               const ulpian_contract *contract, double times) {
    if (contract->chain) return 0;
    const double chain = ul_max(times * default_chain(problem, model->count), 2048);
    return model->u * (4 + 2 * sqrt(ul_min(model->count, chain)));
}

/* `rules` are those of the arithmetic alone, as no intermediate type enters the statistics. */
static void set_statistics(ul_model *model, const sum_rules *rules, const ulpian_contract *contract,
                           ul_widening widening, double least) {
    /* No chain that the contract allows errs by more than twice the coefficient for any data. One loop gets
     * about what the whole bound of the variance allows for any data. */
    const double most = (ul_may_be_one_loop(contract, model->count) ? 4 : 2) * rules->any.per_sum;
    model->h = ul_min(ul_max(rules->independent.per_sum + widening.drift, least), most);
    model->coupling = ul_min(2, (1 + widening.stretch * widening.stretch) / model->root_count);
    if (!rules->always_any && widening.drift < UL_INFINITY) return;
    model->h = model->h_patterned = rules->any.per_sum;
    model->coupling = 2;
}

static void set_gradients(ul_model *model, const sum_rules *rules, const ul_widening *widening,
                          double least) {
    model->sum = widen(rules, widening[UL_SUM_OF_OUTPUT], least);
    model->dbias_sum = widen(rules, widening[UL_SUM_OF_DBIAS], least);
    model->inner_sum = widen(rules, widening[UL_SUM_INSIDE_DX], least);
    /* In f64, the floor under every sum of squares covers this. */
    model->least_factor = model->tiny > UL_LEAST_SQUARE ? model->tiny * model->inverse_u : 0;
}

/* The formulas of the norms have a branch for the signal. That of a contraction needs only these numbers. */
static void measure_signal(ul_model *model) {
    model->signal = true;
    model->sum = (ul_sum_rule){UL_FAR_OFF / 4, UL_FAR_OFF * 3 / 4, 0};
    model->per_bias = UL_FAR_OFF / 2;
    model->exact = -1;
    model->fragile = model->fragile_size = model->least_factor = 0;
}

ul_model ul_make_model(const ulpian_problem *problem, const ul_assumptions *assumed, int64_t terms) {
    const ulpian_contract *contract = &assumed->contract;
    const ul_measure measure = assumed->measure;
    const double count = (double)terms;
    ul_model model = {.count = count,
                      .inverse_count = 1 / count,
                      .root_count = sqrt(count),
                      .judging = assumed->judging,
                      .widest = measure == UL_BOUND_IF_NARROW ? UL_FAR_OFF / 2 : UL_INFINITY};
    const sum_rules of_arithmetic = set_arithmetic(&model, problem, assumed);
    sum_rules rules = of_arithmetic;
    add_intermediate(&model, &rules, problem, contract);
    if (problem->info->family == ULPIAN_EINSUM) {
        set_contraction(&model, &rules, problem, assumed);
    } else {
        set_norm(&model, problem, contract);
        set_statistics(&model, &of_arithmetic, contract, assumed->widening[UL_SUM_OF_STATISTICS],
                       undeclared_chain(&model, problem, contract, 4));
        set_gradients(&model, &rules, assumed->widening, undeclared_chain(&model, problem, contract, 8));
        /* Where a bound would be left open, the signal needs the reference itself. */
        model.judging &= measure != UL_SIGNAL;
    }
    if (measure == UL_SIGNAL) measure_signal(&model);
    if (measure == UL_SIGNAL || measure == UL_BOUND_IF_FINITE)
        model.largest = model.narrow_largest = UL_INFINITY;
    return model;
}
