#ifndef ULPIAN_COMPARE_MODEL_H
#define ULPIAN_COMPARE_MODEL_H

#include "core/model.h"

/* Up to this many terms, the bound for any data is the smaller. */
enum { UL_MOST_SHORT_SUM = 16 };

/* The bound for independent errors covers this many flushed factors in one sum, whatever their signs. */
enum { UL_MOST_FLUSHED = 64 };

/* The sums of a problem that each have a rule of their own. */
typedef enum {
    UL_SUM_OF_STATISTICS,
    UL_SUM_OF_DBIAS,
    UL_SUM_OF_OUTPUT, /* dscale or d */
    UL_SUM_INSIDE_DX,
    UL_SUM_KINDS
} ul_sum_kind;

/* What the terms of a sum add to its bound. Zeroed, its rounding errors are taken to be independent. */
typedef struct {
    double drift;   /* per unit of |sum t| + sqrt(sum t^2). Infinity selects the bound for any data. */
    double stretch; /* how many times further than a random walk its partial sums go; 1 if less */
} ul_widening;

/* What stands in the place of each element's bound. */
typedef enum {
    UL_BOUND,
    UL_BOUND_IF_NARROW, /* a group whose bounds are wide beside its signal is left unjudged */
    UL_BOUND_IF_FINITE, /* nothing overflowed, so only finite candidates are judged */
    UL_WORST_BOUND,     /* the worst that rounding could do, not what is expected of it */
    UL_SIGNAL           /* UL_FAR_OFF times the signal */
} ul_measure;

typedef struct {
    ulpian_contract contract;
    ul_measure measure;
    ul_widening widening[UL_SUM_KINDS];
    bool integer_data;
    bool judging;
} ul_assumptions;

/* Whether einsum would finish one sum or product before the next: with three factors, or a mode in only one.
 */
bool ul_may_take_steps(const ulpian_problem *problem);

/* The most additions that `contract` lets a term go through, in a sum of `terms`. */
double ul_chain(const ulpian_problem *problem, const ulpian_contract *contract, double terms);

/* A kernel that declares no chain may well add a short row in one loop. */
static inline bool ul_may_be_one_loop(const ulpian_contract *contract, double terms) {
    return !contract->chain && terms <= 1024;
}

/* The model for a pass over `problem` whose sums have `terms` terms each. */
ul_model ul_make_model(const ulpian_problem *problem, const ul_assumptions *assumed, int64_t terms);

#endif
