/* d = alpha * sum a * b * b2 + beta * c, with its error bound. See docs/numerics.md. */
#ifndef ULPIAN_CORE_CONTRACTION_FORMULAS_H
#define ULPIAN_CORE_CONTRACTION_FORMULAS_H

#include "core/model.h"

/* What a factor contributes to the size of a term. */
UL_FN double ul_factor_size(const ul_model *model, double factor) {
    return (fabs(factor) < model->fragile) & (factor != 0) ? model->fragile_size : factor;
}

/* `squares` is the sum of the terms' squared sizes, and `root` its ul_root. `c` is 0 where it is not read. */
UL_FN ul_estimate ul_contract(const ul_model *model, double sum, double squares, double root, double c) {
    const double alpha = fabs(model->alpha);
    const double addend = model->beta * c;

    const bool exact = alpha * squares + fabs(addend) <= model->exact;
    /* No partial sum of the products is larger. Beside the largest c, small products still cannot overflow.
     */
    const double partial = root * model->root_count * ul_max(alpha, 1);
    const bool overflows = (partial + ul_max(partial, fabs(addend)) > model->largest * (1 + model->u / 4)) |
                           ((fabs(sum) + 8 * root) * ul_max(alpha, 1) > model->narrow_largest);
    /* BLAS starts its accumulator at beta * c, so every addition may round at that size. */
    const double bound = ul_sum_bound(&model->sum, alpha * fabs(sum), alpha * root, 2 * fabs(addend));
    /* With alpha = 0, BLAS does not read the factors, so a NaN among them may or may not show. */
    const bool unread = model->judging & (alpha == 0) & !ul_finite(sum);
    const ul_estimate d = {unread ? addend : model->alpha * sum + addend, overflows | unread ? UL_UNJUDGED
                                                                          : exact            ? 0
                                                                                             : bound};
    return d;
}

/*
 * What is left of ul_contract for an ordinary element: one that is far from overflow and, with integer data,
 * well within what is exact.
 */
typedef struct {
    ul_sum_rule rule; /* times |alpha| */
    double carried;   /* for each unit of |c|, over |alpha| */
    float most_squares, most_c;
} ul_ordinary_product;

/* The squares and c each get half of a limit, and less for the squares, which may be rough. */
UL_FN ul_ordinary_product ul_make_ordinary_product(const ul_model *model) {
    const double alpha = fabs(model->alpha);
    const bool exact = model->exact >= 0;
    /* |sum| is at most root_count * root. */
    const double most_root =
        ul_min(model->largest / 4, model->narrow_largest / 2) / (model->root_count + 8) / ul_max(alpha, 1);
    const double most_squares = ul_min(most_root * most_root, exact ? model->exact / 2 / alpha : UL_INFINITY);
    const double most_addend = ul_min(model->largest / 4, exact ? model->exact / 2 : UL_INFINITY);
    const ul_sum_rule none = {0, 0, 0};
    const ul_sum_rule rule = exact ? none : model->sum;
    const ul_ordinary_product product = {{alpha * rule.per_sum, alpha * rule.per_root, rule.floor},
                                         2 * fabs(model->beta) / alpha,
                                         alpha < 0x1p-200 ? -1 : (float)ul_min(0.9 * most_squares, 0x1p126),
                                         (float)ul_min(0.9 * most_addend / fabs(model->beta), 0x1p126)};
    return product;
}

UL_FN bool ul_is_ordinary(const ul_ordinary_product *product, float squares, bool adds, float c) {
    return (squares <= product->most_squares) & (!adds | (fabsf(c) <= product->most_c));
}

/* As a constant, `adds` (there is a c) lets the compiler drop much of the work. */
UL_FN ul_estimate ul_contract_ordinary(const ul_model *model, const ul_ordinary_product *product, double sum,
                                       double root, bool adds, double c) {
    /* Adding -0.0 changes nothing, so it costs nothing. */
    const ul_estimate d = {
        model->alpha * sum + (adds ? model->beta * c : -0.0),
        ul_sum_bound(&product->rule, fabs(sum), root, adds ? product->carried * fabs(c) : -0.0)};
    return d;
}

#endif
