#include "compare/partners.h"

#include "compare/sweeps.h"
#include "core/geometry.h"
#include "core/text.h"

/* It is the worst error against zeros, under a tolerance of 1. */
ulpian_status ul_largest(const ul_place *place, const ulpian_tensor *tensor, double *largest,
                         ulpian_error *error) {
    ulpian_tensor zeros = *tensor;
    memset(zeros.strides, 0, sizeof zeros.strides);
    UL_TRY(ulpian_alloc(&place->device, sizeof(double), &zeros.data, error));
    ul_tally tally = {0};
    ulpian_status status = ulpian_memset(&place->device, zeros.data, 0, sizeof(double), error);
    if (status == ULPIAN_OK)
        status = ul_sweep_compare(place, tensor, &zeros, (ul_tolerance){.atol = 1}, NULL, &tally, error);
    ulpian_free(&place->device, zeros.data);
    *largest = ul_finite_or_zero(tally.ratio);
    return status;
}

ulpian_status ul_largest_xhat(const ul_place *place, const ulpian_problem *problem, double *largest,
                              ulpian_error *error) {
    const ulpian_desc *desc = &problem->desc;
    const uint32_t saved = ULPIAN_BIT(ULPIAN_MEAN) | ULPIAN_BIT(ULPIAN_VAR) | ULPIAN_BIT(ULPIAN_RSTD);
    if (problem->info->family == ULPIAN_BATCHNORM || !ul_has(desc, ULPIAN_SCALE) ||
        !(problem->inputs & saved))
        return ULPIAN_OK;
    double x = 0;
    double mean = 0;
    double rstd = 1 / sqrt(desc->eps);
    UL_TRY(ul_largest(place, &desc->t[ULPIAN_X], &x, error));
    if (ul_has(desc, ULPIAN_MEAN)) UL_TRY(ul_largest(place, &desc->t[ULPIAN_MEAN], &mean, error));
    if (ul_has(desc, ULPIAN_RSTD)) UL_TRY(ul_largest(place, &desc->t[ULPIAN_RSTD], &rstd, error));
    *largest = ul_finite_or_zero((x + mean) * rstd);
    return ULPIAN_OK;
}
