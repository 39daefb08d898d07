/* The sink: what becomes of a finished element, a value with its bound. It is stored, or a candidate is
 * judged by it. */
#ifndef ULPIAN_CORE_JUDGE_H
#define ULPIAN_CORE_JUDGE_H

#include "core/scalar.h"

#include <ulpian/check.h>

/* The bound of an element where the contract's arithmetic may overflow. It is finite, so that 0 times it is
 * 0. */
#define UL_UNJUDGED 0x1p1000

UL_FN bool ul_is_unjudged(double bound) {
    return bound >= 0x1p900;
}

/* An element that is off by this share of its signal does not pass, however wide its bound. It is a tenth,
 * less a little, so that rounding cannot hide an error of just that. */
#define UL_FAR_OFF 0.099

typedef struct {
    double value, bound;
} ul_estimate;

/* What may stand for a reference that is NaN or infinite. */
typedef enum {
    UL_SPECIAL_SAME,    /* only the same: every order of evaluation gives it */
    UL_SPECIAL_OR_NAN,  /* also NaN for infinity, which a rearranged formula may subtract from itself */
    UL_SPECIAL_EITHER,  /* NaN or any infinity: which one depends on how the formula is factored */
    UL_SPECIAL_AFFINE,  /* the same, unless the bound is NaN too: that NaN came with an operand, and must stay
                         */
    UL_SPECIAL_ANYTHING /* the value is undefined, as the mean of nothing is */
} ul_special;

/* A tensor as an engine sees it. */
typedef struct {
    void *data;
    double *bounds; /* of an output: where to store them. Of a statistic that is an input: its uncertainty. */
    uint8_t *map;
    ulpian_dtype dtype; /* ULPIAN_NONE: absent */
    uint8_t special;    /* ul_special */
    bool check;         /* judge `data`, and do not write it */
    bool truncates, flushes;
    bool signal;      /* the bounds come from a model with `signal` set */
    bool finite_only; /* a candidate that is NaN or infinite is left unjudged */
} ul_port;

/* Zeroed, it is empty. */
typedef struct {
    double allowed, bias, magnitude; /* sums of allowed error, error away from zero, and |reference| */
    double error_squares, squares;   /* under the classic rules; against the signal, the first sums ratio^2 */
    int64_t inexact, nonzero, failed, unjudged;
    double gross; /* the largest failing error that exceeds a tenth of its own reference */
    double ratio, got, expected, bound;
    int64_t offset;
} ul_tally;

UL_FN void ul_tally_worst(ul_tally *tally, double ratio, int64_t offset, double got, ul_estimate expected) {
    if (ratio < tally->ratio || ratio == 0 || (ratio == tally->ratio && offset > tally->offset)) return;
    tally->ratio = ratio;
    tally->offset = offset;
    tally->got = got;
    tally->expected = expected.value;
    tally->bound = expected.bound;
}

UL_FN void ul_tally_merge(ul_tally *into, const ul_tally *from) {
    into->allowed += from->allowed;
    into->bias += from->bias;
    into->magnitude += from->magnitude;
    into->error_squares += from->error_squares;
    into->squares += from->squares;
    into->inexact += from->inexact;
    into->nonzero += from->nonzero;
    into->failed += from->failed;
    into->unjudged += from->unjudged;
    into->gross = ul_max(into->gross, from->gross);
    const ul_estimate expected = {from->expected, from->bound};
    ul_tally_worst(into, from->ratio, from->offset, from->got, expected);
}

/* How far rounding to an output's type moves a value: `step` times its binade, which is at least `floor`. */
typedef struct {
    double step, floor, least; /* the last is the first two together */
} ul_grid;

UL_FN ul_grid ul_port_grid(const ul_port *port) {
    /* f64 stops short of its true floor, because subnormal operands are slow on some CPUs. */
    const double floor = ul_max(ul_min_normal(port->dtype), port->signal ? 0x1p-1020 : 0x1p-960);
    const double step = ul_roundoff(port->dtype) * (port->truncates ? 2 : 1);
    const ul_grid grid = {step, floor, step * floor};
    return grid;
}

/* Pads a vector. With a candidate of 0, it is clear and adds nothing to a tally. */
UL_FN ul_estimate ul_nothing(ul_grid grid) {
    const ul_estimate nothing = {0, -grid.least};
    return nothing;
}

UL_FN double ul_lesser_binade(double a, double b, double floor) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
    /* A GPU compares the high words alone, as floats, whose sign it drops for nothing. */
    const float lesser = fminf(fabsf(ul_float(ul_high_word(a))), fabsf(ul_float(ul_high_word(b))));
    const float high = fmaxf(lesser, ul_float(ul_high_word(floor)));
    return ul_binade(ul_double((uint64_t)ul_float_bits(high) << 32));
#else
    return ul_max(ul_min(ul_binade(a), ul_binade(b)), floor);
#endif
}

/* As an integer, a number that is negative, NaN or unjudged is large. */
UL_FN bool ul_is_small_and_positive(double value) {
#ifdef __CUDA_ARCH__
    return ul_high_word(value) < ul_high_word(0x1p800);
#else
    return ul_bits(value) < ul_bits(0x1p800);
#endif
}

/* The error, negative when it is toward zero. */
UL_FN double ul_outward(double error, double value) {
    return ul_double(ul_bits(error) ^ (ul_bits(value) & UL_SIGN));
}

typedef struct {
    bool clear; /* finite, and within `threshold` of its bound; the rest is meaningful only then */
    bool inexact;
    double allowed, outward;
    double spare; /* of what rounding alone explains: negative where it is inexact */
} ul_glance;

UL_FN bool ul_is_clear(double spare, double bound, double threshold) {
    return ul_is_small_and_positive(threshold * bound + spare);
}

/* The branch-free test that nearly every element ends with. Whatever it does not clear goes to ul_judge. */
UL_FN ul_glance ul_screen(ul_grid grid, double got, ul_estimate expected, double threshold) {
    const double binade = ul_lesser_binade(got, expected.value, grid.floor);
    const double error = got - expected.value;
    const double spare = grid.step * binade - fabs(error);

    const ul_glance glance = {ul_is_clear(spare, expected.bound, threshold), spare < 0,
                              expected.bound + grid.step * binade, ul_outward(error, expected.value), spare};
    return glance;
}

UL_FN void ul_tally_clear(ul_tally *tally, ul_glance glance, double value) {
    tally->allowed += glance.allowed;
    tally->bias += glance.inexact ? glance.outward : 0;
    tally->magnitude += fabs(value);
    tally->inexact += glance.inexact;
    tally->nonzero += value != 0;
}

/* A smaller ratio is never noted as the worst. */
#define UL_LEAST_RATIO 0x1p-20

/* Against the signal, smaller ratios are left out of the sum of squares. */
#define UL_LEAST_COUNTED 0x1p-6

/* The share of its bound above which an element fails, may be the worst so far, belongs on the map, or counts
 * toward the rms. */
UL_FN double ul_threshold(const ul_port *port, double worst_ratio) {
    /* The signal of f64 data may be out of the range of its squares, which only ul_judge corrects. */
    if (port->signal && port->dtype == ULPIAN_F64) return 0;
    const double most = port->signal ? UL_LEAST_COUNTED : port->map ? 0.0625 : 1 - 0x1p-20;
    return ul_min(ul_max(worst_ratio * (1 + 0x1p-20), UL_LEAST_RATIO), most);
}

/* The formulas give the part of the signal that comes from an element's terms, if their squares are in range.
 */
UL_FN double ul_signal_bound(ul_estimate expected) {
    const bool in_range = expected.bound > 0x1p-480 && !ul_is_unjudged(expected.bound);
    return ul_max(UL_FAR_OFF * fabs(expected.value), in_range ? expected.bound : 0);
}

UL_FN bool ul_special_passes(int special, double got, ul_estimate expected) {
    const double value = expected.value;
    if (special == UL_SPECIAL_ANYTHING) return true;
    if (special == UL_SPECIAL_EITHER || (special == UL_SPECIAL_AFFINE && !__builtin_isnan(expected.bound)))
        return !ul_finite(got);
    return got == value || (got != got && (value != value || special == UL_SPECIAL_OR_NAN));
}

/* How far the reference lies from the nearest value that rounds to `got`, which is not NaN. */
UL_FN double ul_excess(const ul_port *port, double got, double value) {
    const ul_grid grid = ul_port_grid(port);
    const double largest = ul_max_finite(port->dtype);
    const double toward = ul_outward(value, got); /* the reference, on the side where got is positive */
    if (!ul_finite(got)) return (largest - toward) + ul_roundoff(port->dtype) * ul_binade(largest);
    if (port->truncates && fabs(got) == largest && toward > largest) return 0;
    if (port->flushes && got == 0) return fabs(value) - ul_min_normal(port->dtype);
    double binade = ul_binade(got);
    if (binade == fabs(got) && toward < binade) binade /= 2;
    return fabs(got - value) - grid.step * ul_max(binade, grid.floor);
}

UL_FN uint8_t ul_grade(double ratio, bool failed) {
    if (!(ratio < 0x1p59)) return ULPIAN_GRADE_SPECIAL - 1;
    /* Four times log2(ratio), rounded up, from the bits of its fourth power. */
    const double fourth = (ratio * ratio) * (ratio * ratio);
    const int64_t grade = ULPIAN_GRADE_LIMIT + (int64_t)((ul_bits(fourth) + (UINT64_MAX >> 12)) >> 52) - 1023;
    return (uint8_t)ul_greater(grade, failed ? ULPIAN_GRADE_LIMIT + 1 : 0);
}

/* The full rule for one element: it passes when some value within its bound of the reference rounds to it. */
UL_FN void ul_judge(const ul_port *port, ul_tally *tally, int64_t offset, double got, ul_estimate expected) {
    const double value = expected.value;
    const bool ordinary = ul_finite(value) && ul_finite(got);
    const double error = ordinary ? fabs(got - value) : UL_INFINITY;
    double excess = UL_INFINITY;
    tally->nonzero += value != 0;
    if (port->signal && ul_finite(value)) expected.bound = ul_signal_bound(expected);
    if (!ul_finite(value)) {
        if (ul_special_passes(port->special, got, expected)) excess = 0;
        expected.bound = 0;
    } else if ((ul_is_unjudged(expected.bound) && !port->signal) || (port->finite_only && !ordinary)) {
        tally->unjudged++;
        tally->inexact++;
        return;
    } else if (got == got) {
        excess = ul_excess(port, got, value);
    }
    const bool failed = !(excess <= expected.bound);
    const double ratio = excess <= 0 && !failed ? 0
                         : expected.bound > 0   ? excess / expected.bound
                                                : UL_INFINITY;
    if (ordinary) {
        const ul_glance glance = ul_screen(ul_port_grid(port), got, expected, 0);
        tally->allowed += glance.allowed;
        tally->magnitude += fabs(value);
        if (excess > 0) tally->bias += glance.outward;
    }
    tally->inexact += excess > 0;
    tally->failed += failed;
    if (port->signal && ratio > UL_LEAST_COUNTED) tally->error_squares += ratio * ratio;
    if (failed && !(error <= 0.1 * fabs(value))) tally->gross = ul_max(tally->gross, error);
    ul_tally_worst(tally, ratio, offset, got, expected);
    if (port->map) port->map[offset] = failed && !ordinary ? ULPIAN_GRADE_SPECIAL : ul_grade(ratio, failed);
}

/* A classic rule: |got - expected| <= atol + rtol * |expected| + ulps * ulp(expected). */
typedef struct {
    double atol, rtol, ulps;
    double scale; /* a power of two that keeps the sums of squares in range */
} ul_tolerance;

UL_FN void ul_judge_classic(const ul_tolerance *rule, ulpian_dtype dtype, ul_tally *tally, int64_t offset,
                            double got, double value) {
    ul_estimate expected = {value, 0};
    double error = ul_special_passes(UL_SPECIAL_SAME, got, expected) ? 0 : UL_INFINITY;
    if (ul_finite(value) && ul_finite(got)) {
        const double ulp = ul_ulp(dtype, value);
        error = fabs(got - value);
        expected.bound = rule->atol + rule->rtol * fabs(value) + rule->ulps * ulp;
        tally->allowed += expected.bound;
        tally->magnitude += fabs(value);
        tally->error_squares += (error * rule->scale) * (error * rule->scale);
        tally->squares += (value * rule->scale) * (value * rule->scale);
        tally->inexact += error > ulp / 2;
        if (error > ulp / 2) tally->bias += ul_outward(got - value, value);
    } else {
        tally->inexact += error > 0;
    }
    tally->nonzero += value != 0;
    tally->failed += !(error <= expected.bound);
    if (error == UL_INFINITY) tally->gross = error;
    if (error > 0 && !(error < tally->ratio * expected.bound * (1 - 0x1p-20)))
        ul_tally_worst(tally, error / expected.bound, offset, got, expected);
}

#endif
