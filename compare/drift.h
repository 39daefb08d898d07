/* What the terms of a sum show of its rounding errors, in any likely order of summation. */
#ifndef ULPIAN_COMPARE_DRIFT_H
#define ULPIAN_COMPARE_DRIFT_H

#include <ulpian/problem.h>

/* Independent terms stay below this trend. Above it, they are sorted or have a pattern. */
enum { UL_MOST_TREND = 3 };

/* How a kernel may add. */
typedef struct {
    const ulpian_space *space; /* the summed axes */
    double u;                  /* unit roundoff */
    double chain;              /* the most additions that a term goes through */
    bool truncates;
} ul_summation;

/* The first five are in one unit, a power of two times that of the terms. */
typedef struct {
    double sum, root; /* |sum t| with what the accumulator starts from, and sqrt(sum t^2) */
    double walk;      /* the rms of the partial sums, in the order that makes it largest */
    double drift;     /* how far rounding errors that share a direction can take the sum */
    double lean;      /* the part of that which is no accident of these very terms */
    double unit;

    double centred_root; /* of the terms less their mean, in the same unit */
    double trend;        /* their walk over that root: about 1 for independent terms */
    bool periodic;       /* their partial sums keep returning to 0, as where all terms are equal */
    double repeats;      /* how many times the errors of equal terms add up to more than independent ones */
} ul_profile;

/* It overwrites `terms`. `carried` is the size of the accumulator's first value. False if out of memory. */
bool ul_profile_sum(const ul_summation *how, double *terms, double carried, ul_profile *profile);

/* Whether cutting `factor`, which each term holds once, to a type of roundoff `u` errs by more than chance.
 */
bool ul_narrows_alike(const double *terms, const double *factor, int64_t count, double u);

#endif
