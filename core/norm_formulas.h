/* The forward formulas of batchnorm, layernorm and RMSnorm, each with its error bound. See docs/numerics.md.
 */
#ifndef ULPIAN_CORE_NORM_FORMULAS_H
#define ULPIAN_CORE_NORM_FORMULAS_H

#include "core/model.h"

/* Sums of x - centre and its square. The centre is finite, so an infinite x gives an infinite mean. */
typedef struct {
    double count, centre, sum, squares;
} ul_moments;

UL_FN ul_moments ul_moments_around(ul_moments m, double centre) {
    const double shift = centre - m.centre;
    const double sum = m.sum - m.count * shift;
    const ul_moments moved = {m.count, centre, sum, m.squares - shift * (m.sum + sum)};
    return moved;
}

UL_FN ul_moments ul_moments_merge(bool centred, ul_moments a, ul_moments b) {
    const double count = a.count + b.count;
    if (centred) {
        const double step = ul_finite_or_zero(((b.centre - a.centre) * b.count + (a.sum + b.sum)) / count);
        const double centre = a.count > 0 ? a.centre + step : b.centre;
        a = ul_moments_around(a, centre);
        b = ul_moments_around(b, centre);
    }
    const ul_moments merged = {count, a.centre, a.sum + b.sum, a.squares + b.squares};
    return merged;
}

UL_FN double ul_rstd_of_var(const ul_model *model, double var) {
#ifdef __CUDA_ARCH__
    return rsqrt(var + model->eps); /* within 1 ulp, in half the instructions */
#else
    return 1 / sqrt(var + model->eps);
#endif
}

typedef struct {
    ul_estimate mean, var, rstd;
    double rstd_error; /* relative */
} ul_statistics;

/* The signal of each statistic beyond its own size. A variance that cancels is measured against eps. */
UL_FN ul_statistics ul_statistics_signal(const ul_model *model, double mean, double var, double deviation,
                                         double rstd) {
    const ul_statistics signal = {{mean, UL_FAR_OFF * deviation * model->root_count * model->inverse_count},
                                  {var, UL_FAR_OFF * ul_min(model->eps, mean * mean)},
                                  {rstd, 0},
                                  0};
    return signal;
}

/* rstd = 1 / sqrt(var + eps), with var biased. `first` is the group's first element, a shifted method's
 * centre. */
UL_FN ul_statistics ul_group_statistics(const ul_model *model, ul_moments m, double first) {
    const double h = model->h;
    const double offset = model->centred ? m.sum * model->inverse_count : 0;
    const double mean = m.centre + offset;
    const double var = ul_max(m.squares * model->inverse_count - offset * offset, 0);
    /* Without eps, rstd is infinite only if a constant group's mean comes out exact, or if squares underflow.
     */
    const bool pole = model->judging & (var + model->eps == 0);
    const double rstd = pole ? 1 : ul_rstd_of_var(model, var);

    const double deviation = ul_finite_or_zero(sqrt(var));
    const double shift = model->shifted ? fabs(first - mean) : model->one_pass ? fabs(mean) : 0;
    const double of_sum = h * (ul_max(fabs(mean), deviation) + 2 * shift) +
                          model->h_patterned * (fabs(mean) + ul_min(fabs(mean), deviation));
    const double e_mean = model->centred ? of_sum + model->chain_tiny : 0;
    const double spread = deviation * deviation + 3 * shift * shift;
    const double e_var = (h + model->h_patterned) * spread + (model->coupling * deviation + e_mean) * e_mean +
                         model->chain_tiny;
    /* A variance that is too large lowers rstd by under half its relative error; one too small raises it by
     * more. */
    const double lower = ul_min(e_var * rstd * rstd / 2, 1);
    const double lost = ul_min(e_var, var) * rstd * rstd;
    double raise = lost / 2 * (1 + lost);
    if (lost > 0.25) raise = sqrt((var + model->eps) / (ul_max(var - e_var, 0) + model->eps)) - 1;
    const double e_rstd = ul_max(lower, raise) + 4 * model->u;

    const bool overflows = model->count * ul_max(spread + e_var, fabs(mean) + deviation) > model->largest / 2;
    const bool may_be_negative = (model->shifted || model->one_pass) && e_var >= var + model->eps;
    const bool unjudged =
        overflows || pole || may_be_negative || ul_is_unjudged(e_rstd) || e_rstd > model->widest;
    const ul_statistics statistics = {
        {mean, model->count * (fabs(mean) + deviation) > model->largest / 2 ? UL_UNJUDGED : e_mean},
        {var, overflows || e_rstd > model->widest ? UL_UNJUDGED : e_var},
        {rstd, unjudged ? UL_UNJUDGED : rstd * e_rstd + model->tiny},
        unjudged ? UL_UNJUDGED : e_rstd};
    return model->signal ? ul_statistics_signal(model, mean, var, deviation, rstd) : statistics;
}

/* next = keep * running + blend * batch. Either weight may be computed as 1 minus the other. */
UL_FN ul_estimate ul_running(const ul_model *model, double running, ul_estimate batch, double factor) {
    const double weight = ul_max(fabs(model->keep), fabs(model->blend));
    const double rounding = 4 * model->u * weight * (fabs(running) + fabs(batch.value) * factor);
    const double own = model->signal ? UL_FAR_OFF * fabs(model->keep * running) : rounding + 4 * model->tiny;
    const ul_estimate next = {model->keep * running + model->blend * (batch.value * factor),
                              fabs(model->blend) * factor * batch.bound + own};
    return next;
}

/* xhat = (x - mean) * rstd. Errors in the statistics move it by at most shift + stretch * |xhat|. */
typedef struct {
    double mean, rstd;
    double shift, stretch;
} ul_frame;

UL_FN ul_frame ul_make_frame(const ul_model *model, double mean, double e_mean, double rstd, double e_rstd) {
    const double shift = fabs(rstd) * e_mean * (1 + e_rstd);
    const bool wide = shift + e_rstd + 8 * model->u * fabs(mean * rstd) > model->widest;
    const bool unjudged = ul_is_unjudged(e_mean) | ul_is_unjudged(e_rstd) | wide;
    const ul_frame frame = {mean, rstd, unjudged ? 0 : shift, unjudged ? UL_UNJUDGED : e_rstd};
    return frame;
}

UL_FN ul_frame ul_computed_frame(const ul_model *model, ul_statistics s) {
    return ul_make_frame(model, s.mean.value, s.mean.bound, s.rstd.value, s.rstd_error);
}

/* Statistics that are inputs have a bound of 0, unless the kernel was left to compute them again. */
UL_FN ul_frame ul_given_frame(const ul_model *model, ul_estimate mean, ul_estimate rstd) {
    double e_rstd = 4 * model->u;
    if (rstd.bound > 0 && rstd.value > 0)
        e_rstd = ul_is_unjudged(rstd.bound) ? UL_UNJUDGED : rstd.bound / rstd.value;
    /* The variance behind such an rstd is below the normal range. */
    if (rstd.value * rstd.value > model->largest / 4) e_rstd = UL_UNJUDGED;
    /* x, the mean and their difference may each be flushed. */
    return ul_make_frame(model, mean.value, mean.bound + 3 * model->flushed, rstd.value, e_rstd);
}

UL_FN double ul_xhat(double mean, double rstd, double x) {
    return (x - mean) * rstd;
}

/* (|x| + |mean|) * rstd is at most |xhat| plus this. Kernels that fold the mean into a*x + b round at that
 * size. */
UL_FN double ul_reach(ul_frame frame) {
    return 2 * fabs(frame.mean * frame.rstd);
}

/* What a scale counts for beyond its size, as it or its product with rstd may underflow. */
UL_FN double ul_pad(const ul_model *model, double rstd) {
    return model->tiny * model->inverse_u * (1 + ul_finite_or_zero(ul_reciprocal(rstd)));
}

/* The bound of y is (|scale| + pad) * (base + slope * |xhat|) + per_bias * |bias| + floor. */
typedef struct {
    double base, slope, pad, floor;
} ul_affine_error;

/* The terms of xhat are x * rstd and mean * rstd. Where those are large, it is still meant to be about 1. */
UL_FN ul_affine_error ul_affine_signal(const ul_model *model, ul_frame frame) {
    /* (deviation * rstd)^2, less its own rounding error. */
    const double spread = ul_max(0, 1 - 0x1p-48 - model->eps * frame.rstd * frame.rstd);
    const double typical = model->centred ? ul_min(1, ul_reach(frame) + sqrt(spread)) : 0;
    const ul_affine_error signal = {UL_FAR_OFF / 2 * typical + 0x1p-900, UL_FAR_OFF / 2, 0, 0};
    return signal;
}

UL_FN ul_affine_error ul_affine_bound(const ul_model *model, ul_frame frame) {
    if (model->signal) return ul_affine_signal(model, frame);
    const double u = model->u;
    const double rstd = fabs(frame.rstd);
    const bool unjudged = ul_is_unjudged(frame.stretch);
    const ul_affine_error e = {
        frame.shift + 4 * u * ul_reach(frame) + 2 * model->tiny * (1 + rstd) + model->narrow_tiny,
        unjudged ? 0 : frame.stretch + 4 * u + model->narrow, ul_pad(model, rstd),
        unjudged ? UL_UNJUDGED : (4 + rstd) * model->tiny + model->narrow_tiny + model->clamp_error};
    return e;
}

/* y = xhat * scale + bias */
UL_FN ul_estimate ul_affine(const ul_model *model, ul_affine_error e, double xhat, double scale,
                            double bias) {
    const ul_estimate y = {xhat * scale + bias, (fabs(scale) + e.pad) * (e.base + e.slope * fabs(xhat)) +
                                                    (model->per_bias * fabs(bias) + e.floor)};
    return y;
}

/* A clamp never magnifies an error, and keeps NaN. An infinite y that it makes finite has no error left. */
UL_FN ul_estimate ul_activate(const ul_model *model, ul_estimate y, double scale, double bias) {
    /* An infinite parameter, or an infinite x times a scale that underflows, may give NaN or infinity. */
    const bool vanishes = (fabs(scale) * model->u < model->tiny) & !ul_finite(y.value);
    const bool open = model->judging & (!ul_finite(scale + bias) | vanishes);
    const ul_estimate clamped = {open ? 0 : ul_min(ul_max(y.value, model->low), model->high),
                                 open                 ? UL_UNJUDGED
                                 : ul_finite(y.value) ? y.bound
                                                      : model->clamp_error};
    return clamped;
}

#endif
