/*
 * The backward formulas of the norms, each with its error bound. With g = dy * scale:
 *   dbias = sum dy,  dscale = sum dy * xhat,  dx = rstd * (g - mean(g) - xhat * mean(g * xhat))
 * Where the scale is constant over a group, g is dy and the scale multiplies dx instead.
 */
#ifndef ULPIAN_CORE_GRADIENT_FORMULAS_H
#define ULPIAN_CORE_GRADIENT_FORMULAS_H

#include "core/norm_formulas.h"

typedef struct {
    double g, gx;                 /* sums of g and g * xhat */
    double g_squares, gx_squares; /* of their terms' sizes */
    double g_slack, gx_slack;     /* how far they may move for reasons other than rounding */
} ul_sums;

UL_FN ul_sums ul_sums_merge(ul_sums a, ul_sums b) {
    const ul_sums merged = {a.g + b.g,
                            a.gx + b.gx,
                            a.g_squares + b.g_squares,
                            a.gx_squares + b.gx_squares,
                            a.g_slack + b.g_slack,
                            a.gx_slack + b.gx_slack};
    return merged;
}

/*
 * What xhat counts for in a term, beyond its own size. Whatever underflow takes from one factor of a term,
 * the other factor magnifies, so each factor that is computed counts as a little larger than it is.
 */
UL_FN double ul_term_reach(const ul_model *model, ul_frame frame) {
    return ul_reach(frame) + model->least_factor;
}

/* `g_size` is what g counts for in the term g * xhat. */
UL_FN ul_sums ul_sums_add_sized(ul_sums s, double g, double g_size, double xhat, double reach) {
    const double wide = g_size * (fabs(xhat) + reach);
    s.g += g;
    s.gx += g * xhat;
    s.g_squares += g * g;
    s.gx_squares += wide * wide;
    return s;
}

/* Where g is dy as it was stored. */
UL_FN ul_sums ul_sums_add(ul_sums s, double g, double xhat, double reach) {
    return ul_sums_add_sized(s, g, g, xhat, reach);
}

/* Where g is dy * scale, which may underflow. */
UL_FN ul_sums ul_sums_add_scaled(const ul_model *model, ul_sums s, double g, double xhat, double reach) {
    return ul_sums_add_sized(s, g, fabs(g) + model->least_factor, xhat, reach);
}

/* In a sum across groups, each term brings the error of its own group's statistics. */
UL_FN ul_sums ul_sums_add_uncertain(const ul_model *model, ul_sums s, double g, double xhat, ul_frame frame) {
    s.gx_slack += fabs(g) * (frame.shift + frame.stretch * fabs(xhat)) + model->flushed * fabs(xhat);
    s.gx_slack += ul_is_unjudged(frame.stretch) ? UL_UNJUDGED : 0;
    return s;
}

typedef struct {
    double g;
    double doubt; /* |dy| where y is within its bound of a kink, so that either branch is right; else 0 */
} ul_gated;

UL_FN ul_gated ul_gate(const ul_model *model, ul_estimate y, double dy) {
    const bool sure = (fabs(y.value - model->low) > y.bound) & (fabs(y.value - model->high) > y.bound);
    const bool open = (y.value > model->low) & (y.value <= model->high);
    /* Where a NaN or an infinity may or may not get through, the sums are anyone's. */
    const bool wild = !sure & !ul_finite(dy) & model->judging;
    const ul_gated gated = {(open & !wild) ? dy : 0, sure ? 0 : wild ? UL_UNJUDGED : fabs(dy)};
    return gated;
}

UL_FN ul_sums ul_sums_add_gated(ul_sums s, ul_gated gated, double xhat, double reach) {
    const double wide = gated.doubt * (fabs(xhat) + reach);
    s.g_slack += gated.doubt;
    s.gx_slack += gated.doubt * fabs(xhat);
    s.g_squares += gated.doubt * gated.doubt;
    s.gx_squares += wide * wide;
    return ul_sums_add(s, gated.g, xhat, reach);
}

/* A doubtful term that is not finite leaves the sum open; `sum` and `squares` alone never make a bound NaN.
 */
UL_FN double ul_gradient_bound(const ul_model *model, const ul_sum_rule *rule, double sum, double squares,
                               double slack) {
    const double root = ul_root(squares);
    const bool safe = root * model->root_count + slack < model->largest / 2;
    const double bound = ul_sum_bound(rule, fabs(sum), root, -0.0) + slack;
    return safe ? bound : UL_UNJUDGED;
}

/*
 * A sum of small integers is exact. But batchnorm needs the mean of dy too, and a kernel may keep only that
 * and multiply it back, as cuDNN's does. A lost term still moves the sum by 1 or more.
 */
UL_FN ul_estimate ul_dbias(const ul_model *model, ul_sums s) {
    const double usual = ul_gradient_bound(model, &model->dbias_sum, s.g, s.g_squares, s.g_slack);
    const double of_integers = model->per_group ? ul_min(usual, s.g_slack + 0.25) : s.g_slack;
    const double bound = s.g_squares <= model->exact ? of_integers : usual;
    const ul_estimate dbias = {s.g, model->signal ? UL_FAR_OFF * ul_root(s.g_squares) : bound};
    return dbias;
}

/* `frame` is the one that all terms share. A kernel may sum g * x and take mean * sum g off at the end. */
UL_FN double ul_gx_bound(const ul_model *model, const ul_sum_rule *rule, ul_sums s, ul_frame frame) {
    if (ul_is_unjudged(frame.stretch)) return UL_UNJUDGED;
    const double moved = frame.shift * (fabs(s.g) + s.g_slack) + frame.stretch * (fabs(s.gx) + s.gx_slack);
    const double flushed = 2 * model->flushed * fabs(frame.rstd) * model->root_count * ul_root(s.g_squares);
    return ul_gradient_bound(model, rule, fabs(s.gx) + ul_reach(frame) * fabs(s.g), s.gx_squares,
                             s.gx_slack + moved + flushed +
                                 rule->floor * (fabs(frame.rstd) + ul_reach(frame)));
}

/* gx_squares includes the reach, which is no part of the signal. Where that is large, xhat counts as 1. */
UL_FN double ul_dscale_signal(ul_sums s) {
    return ul_root(ul_min(s.gx_squares, s.g_squares));
}

UL_FN ul_estimate ul_dscale(const ul_model *model, ul_sums s, ul_frame frame) {
    const double bound = ul_gx_bound(model, &model->sum, s, frame);
    const double signal = ul_dscale_signal(s);
    /* An error in the mean is the same in every term, so it can make this bound wide where dx's is not. */
    const bool wide = (s.g_squares > 0) & (bound > model->widest * ul_max(signal, fabs(s.gx)));
    const ul_estimate dscale = {s.gx, model->signal ? UL_FAR_OFF * signal : wide ? UL_UNJUDGED : bound};
    return dscale;
}

/* The same across groups, where the terms share no frame. */
UL_FN ul_estimate ul_column_dscale(const ul_model *model, ul_sums s) {
    const double bound = ul_gradient_bound(model, &model->sum, s.gx, s.gx_squares, s.gx_slack);
    /* dy * (x - mean) may underflow before rstd magnifies it. */
    const ul_estimate dscale = {s.gx, model->signal ? UL_FAR_OFF * ul_dscale_signal(s)
                                                    : bound + model->sum.floor * model->most_rstd};
    return dscale;
}

/* dx = gain * (g - level - xhat * tilt), and its bound is base + per_xhat * |xhat| + per_g * |g|. */
typedef struct {
    double gain, level, tilt;
    double base, per_xhat, per_g;
} ul_slope;

/* The terms of dx are g and the group's two means, for which a typical g stands. */
UL_FN ul_slope ul_slope_signal(const ul_model *model, ul_sums s, ul_slope slope) {
    const double share = UL_FAR_OFF / 2 * fabs(slope.gain);
    slope.base = share * ul_root(s.g_squares * model->inverse_count);
    slope.per_xhat = share * fabs(slope.tilt);
    slope.per_g = share;
    return slope;
}

/* `scale` is the group's, or 1 where it is part of g. */
UL_FN ul_slope ul_group_slope(const ul_model *model, ul_sums s, ul_frame frame, double scale) {
    const ul_sum_rule *rule = &model->inner_sum;
    const double level = model->centred ? s.g * model->inverse_count : 0;
    const double tilt = s.gx * model->inverse_count;
    const double e_g = model->centred ? ul_gradient_bound(model, rule, s.g, s.g_squares, s.g_slack) : 0;
    const double e_gx = ul_gx_bound(model, rule, s, frame);
    const double rstd = fabs(frame.rstd);
    /* The textbook form of dx, and its folded form, go through rstd^3. */
    const bool overflows =
        ul_is_unjudged(e_g) || ul_is_unjudged(e_gx) || rstd * rstd * rstd > model->largest / 2;

    const double reach = ul_reach(frame);
    const double relative = 6 * model->u + model->narrow + frame.stretch;
    const double pad = ul_pad(model, rstd);
    const double size = (fabs(scale) + pad) * rstd * (1 + frame.stretch) * (1 + frame.stretch);
    /* Where dy or the scale is flushed, g is lost. This covers a partner of up to 1 / u. */
    const double lost = model->per_group ? 0 : 2 * rstd * (model->flushed * model->inverse_u);
    const double underflow =
        (4 * model->tiny * (1 + rstd) * (1 + rstd) + pad * model->u) * (1 + fabs(scale)) + lost;
    const double per_xhat =
        size * (e_gx * model->inverse_count + (relative + frame.stretch) * fabs(tilt)) + underflow;
    /* In slope * x + constant, both terms round at the size of the kernel's own tilt, error included. */
    const double moved = 6 * model->u * reach + frame.shift;
    const double base = size * (e_g * model->inverse_count + relative * fabs(level) + moved * fabs(tilt)) +
                        moved * per_xhat + underflow * (1 + reach);
    const double typical =
        fabs(scale) * rstd * ul_root(s.g_squares) * model->root_count * model->inverse_count;
    const bool wide =
        model->centred & (s.g_squares * scale != 0) & (base + per_xhat > model->widest * typical);
    const bool unjudged = overflows | wide;
    const ul_slope slope = {scale * frame.rstd,
                            level,
                            tilt,
                            unjudged ? UL_UNJUDGED : base,
                            unjudged ? 0 : per_xhat,
                            unjudged ? 0 : size * relative};
    return model->signal ? ul_slope_signal(model, s, slope) : slope;
}

UL_FN ul_estimate ul_dx(ul_slope s, double xhat, double g) {
    const ul_estimate dx = {s.gain * ((g - s.level) - xhat * s.tilt),
                            s.base + s.per_xhat * fabs(xhat) + s.per_g * fabs(g)};
    return dx;
}

UL_FN ul_estimate ul_dx_gated(ul_slope s, double xhat, ul_gated gated) {
    ul_estimate dx = ul_dx(s, xhat, gated.g);
    dx.bound += (fabs(s.gain) + s.per_g) * gated.doubt;
    return dx;
}

#endif
