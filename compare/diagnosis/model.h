/*
 * A kernel that can be given faults. It predicts single output elements in float64, so that a hypothesis is
 * usually refuted by one element. It never decides a verdict, and without a fault it equals the reference.
 */
#ifndef ULPIAN_DIAGNOSIS_MODEL_H
#define ULPIAN_DIAGNOSIS_MODEL_H

#include "compare/point.h"
#include "core/scalar.h"

#include <ulpian/diagnose.h>

/* The sums that the operations take, as bits. */
enum {
    UL_SUM_X = 1,
    UL_SUM_SQUARES = 2,
    UL_SUM_G = 4,
    UL_SUM_G_XHAT = 8,
    UL_SUM_DY = 16,
    UL_SUM_DY_XHAT = 32,
    UL_SUM_PRODUCTS = 64,

    UL_SUMS_MOMENTS = UL_SUM_X | UL_SUM_SQUARES,
    UL_SUMS_DX = UL_SUM_G | UL_SUM_G_XHAT,
    UL_SUMS_PARAMETERS = UL_SUM_DY | UL_SUM_DY_XHAT,
    UL_SUMS_ALL = 127,
    /* Not sums, but remembered like them. */
    UL_GROUP_MEAN = 128,
    UL_GROUP_RSTD = 256,
    UL_MEMO_KINDS = 9
};

/* Where a value can be rounded, as bits. */
enum {
    UL_AT_DATA = 1, /* x, dy and the factors, as they are read */
    UL_AT_OTHER_INPUTS = 2,
    UL_AT_TERMS = 4, /* of the variant's `sums` */
    UL_AT_ACCUMULATOR = 8,
    UL_AT_COUNT = 16,
    UL_AT_MEAN = 32,
    UL_AT_RSTD = 64,
    UL_AT_INTERMEDIATE = 128, /* xhat before the scale, or alpha * sum before the addend */
    UL_AT_OUTPUT = 256
};

typedef enum {
    UL_NO_QUIRK,
    UL_UNBIASED,
    UL_STANDARD_DATA,
    UL_CENTRING_FLIPPED,
    UL_EPS_OUTSIDE,
    UL_EPS_FLOOR,
    UL_SAVES_VARIANCE,
    UL_SAVES_DEVIATION,
    UL_SAVES_RSTD,
    UL_SPREAD_MISREAD,
    UL_RUNNING_BIAS_FLIPPED,
    UL_RUNNING_UNGUARDED,
    UL_RUNNING_FROM_RSTD,
    UL_RUNNING_WITH_EPS,
    UL_BIAS_FIRST,
    UL_SCALE_PLUS_ONE,
    UL_DX_MEAN_FLIPPED,
    UL_DX_NO_PROJECTION,
    UL_DX_NO_SUMS,
    UL_DX_SCALED_LAST,
    UL_DSCALE_NO_RSTD,
    UL_ALPHA_ON_ADDEND,
    UL_ALWAYS_READS_C
} ul_quirk;

/* How a kernel addresses one tensor, along the problem's axes. */
typedef struct {
    const ulpian_tensor *tensor;
    int64_t lowest, highest; /* the offsets that may be read */
    int64_t shift;
    int64_t stride[ULPIAN_MAX_AXES];
} ul_view;

/* A kernel as a hypothesis has it. Start from the model's `plain`. */
typedef struct {
    ul_quirk quirk;
    uint32_t inputs;  /* the roles that it reads */
    uint32_t reduced; /* the axes that it sums over */
    double eps, momentum, low, high, alpha, beta;
    ulpian_running running;
    double rstd_factor;

    unsigned sums; /* which sums the terms' rounding and the fields up to `idle_lanes` apply to */
    int64_t from, to;
    double weight;      /* terms `from` to `to` count 1 + weight times */
    double extra_count; /* added to the divisor of a mean */
    double idle_lanes;  /* zeros that join the variance */

    unsigned sites;
    double (*round)(ulpian_dtype, double);
    ulpian_dtype type; /* for `round`; ULPIAN_NONE is that of the tensor read or written */

    unsigned reuses; /* sums whose terms are the plain kernel's, and need not be added up again */
    ul_view views[ULPIAN_ROLES];
} ul_variant;

typedef struct {
    const ulpian_problem *problem; /* in host memory */
    ul_variant plain;
    const ul_variant *variant;
    bool strayed;   /* the last prediction read poison, or took memory outside an input for 0 */
    bool exhausted; /* the last prediction needed more than the budget, and means nothing */
    int64_t budget; /* the work left, in reads of an element */
    uint32_t stamp;
    int64_t slots;
    struct ul_memo *memos;
} ul_model;

bool ul_model_open(ul_model *model, const ulpian_problem *problem);
void ul_model_close(ul_model *model);
/* Call again after each change to `variant`. */
void ul_model_use(ul_model *model, const ul_variant *variant);
double ul_predict(ul_model *model, ulpian_role role, const ul_point *at);

/* For the formulas. */
double ul_read(ul_model *model, ulpian_role role, const ul_point *at);
double ul_rounded(const ul_model *model, unsigned site, ulpian_dtype own, double value);
typedef double ul_term(ul_model *model, const ul_point *at, double centre);
/* The sum of one kind through `at`. Without `weighted`, every term counts once. */
double ul_sum(ul_model *model, unsigned kind, ul_term *term, const ul_point *at, double centre,
              bool weighted);

/* `value` for the group through `at`, computed once for each variant. */
double ul_per_group(ul_model *model, unsigned kind, double (*value)(ul_model *, const ul_point *),
                    const ul_point *at);

uint32_t ul_summed_axes(const ulpian_problem *problem, uint32_t reduced, unsigned kind);
/* Makes `view` walk the role's dimensions with these strides. */
void ul_view_set_strides(const ulpian_problem *problem, ulpian_role role, const int64_t *strides,
                         ul_view *view);
int64_t ul_view_offset(const ulpian_problem *problem, const ul_view *view, const ul_point *at);
bool ul_is_poison(const ulpian_tensor *tensor, int64_t offset);

#endif
