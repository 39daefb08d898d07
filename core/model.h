/* A problem's scalars and its contract, reduced to the numbers that the formulas use. See docs/numerics.md.
 */
#ifndef ULPIAN_CORE_MODEL_H
#define ULPIAN_CORE_MODEL_H

#include "core/judge.h"

/* The error of a sum of terms t, per unit of |sum t| and of sqrt(sum t^2). */
typedef struct {
    double per_sum, per_root;
    double floor; /* underflow */
} ul_sum_rule;

typedef struct {
    double count, inverse_count, root_count; /* the terms of one sum */
    double u, inverse_u, tiny, largest;
    double flushed;             /* how far flushing may move an input, or 0 */
    double narrow, narrow_tiny; /* the same for a 16-bit intermediate, or 0 */
    double exact;    /* integer terms whose squares add up to no more than this cannot round; or -1 */
    ul_sum_rule sum; /* of d and dscale */
    /* Each bound gives way to UL_FAR_OFF times its element's signal. See compare/earned.c. */
    bool signal;

    /* Norms. */
    bool centred;    /* the mean is subtracted */
    bool given;      /* statistics are inputs */
    bool per_group;  /* parameters lie along the groups, not the members */
    bool activation; /* clamps to [low, high] */
    bool shifted, one_pass;
    bool uncertain; /* the statistics may leave xhat with an error beyond rounding */
    bool judging;   /* a candidate is being judged, and no reference is stored */
    double eps, low, high, clamp_error;
    double per_bias;            /* of the bound of y */
    double most_rstd;           /* what rstd may be in a sum across groups */
    double keep, blend, unbias; /* next = keep * running + blend * batch, with the variance times unbias */
    double h, chain_tiny;       /* the relative error, and the underflow, of a sum behind the statistics */
    double h_patterned;         /* h again where the rounding errors may all go one way, else 0 */
    double coupling;            /* an error e in a running mean moves the variance by this * deviation * e */
    ul_sum_rule dbias_sum;
    ul_sum_rule inner_sum; /* of the sums inside dx */
    double least_factor;   /* a factor of a gradient's term may underflow, so it counts as this much larger */
    /* A group whose bounds exceed this share of the signal is left unjudged, to be counted. Or infinity. */
    double widest;

    /* Contractions. */
    double alpha, beta;
    double narrow_largest;
    double fragile, fragile_size; /* a factor below `fragile` may be flushed, and counts as this large */
} ul_model;

/* A floor under every sum of squares, for those that underflow in float64. */
#define UL_LEAST_SQUARE 0x1p-1000

/* `carried` is the size of what the accumulator may hold before the first term. */
UL_FN double ul_sum_bound(const ul_sum_rule *rule, double sum, double root, double carried) {
    return rule->per_sum * (sum + carried) + (rule->per_root * root + rule->floor);
}

/* For bounds. A GPU gives 12 digits, and NaN for 0 and for infinity. */
UL_FN double ul_reciprocal(double value) {
#ifdef __CUDA_ARCH__
    double rough;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(rough) : "d"(value));
    return rough * (2 - rough * value);
#else
    return 1 / value;
#endif
}

UL_FN double ul_root(double squares) {
    const double floored = squares + UL_LEAST_SQUARE;
#ifdef __CUDA_ARCH__
    /* One Newton step gives 12 digits, without the branch that keeps several roots from overlapping. */
    double inverse;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(floored));
    const double rough = floored * inverse;
    return ul_high_word(floored) == ul_high_word(UL_INFINITY) ? floored
                                                              : rough * (1.5 - rough * (inverse / 2));
#else
    return sqrt(floored);
#endif
}

#endif
