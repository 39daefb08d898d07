/* The float64 references, and the judgement of a kernel's outputs against them. */
#ifndef ULPIAN_CHECK_H
#define ULPIAN_CHECK_H

#include <ulpian/contract.h>
#include <ulpian/device.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ULPIAN_RULE_BOUND, /* the derived bound of each element */
    ULPIAN_RULE_CLOSE, /* |got - expected| <= atol + rtol * |expected| */
    ULPIAN_RULE_ULP,   /* at most `limit` units in the last place of got's type */
    ULPIAN_RULE_NRMS,  /* ||got - expected|| <= limit * ||expected|| */
    ULPIAN_RULE_TORCH, /* assert_close's atol and rtol for each output's type */
    ULPIAN_RULE_HIPDNN /* hipDNN's for the operation and each output's type; ulpian_check alone takes it */
} ulpian_rule_kind;

typedef struct {
    ulpian_rule_kind kind;
    double atol, rtol, limit;
} ulpian_rule;

/* Reads "atol=1e-5,rtol=1e-3" (either or both), "ulp=4", "nrms=1e-3", "assert-close", "hipdnn" or "bound". */
ULPIAN_API ulpian_status ulpian_rule_parse(const char *text, ulpian_rule *rule, ulpian_error *error);

/* Zeroed options, or a NULL pointer, mean the CPU, the default contract and the derived bound. */
typedef struct {
    ulpian_device device; /* holds every tensor of the problem, and the arrays below */
    const ulpian_contract *contract;
    /* A classic rule compares with the reference rounded to each output's type, as assert_close is used. */
    ulpian_rule rule;

    /* The caller vouches that dy, a, b, b2 and c hold only integers. Sums that cannot round then get no
     * slack. */
    bool integer_data;
    /* The caller vouches for independent draws from a continuous distribution. Biased errors then fail. */
    bool random_data;

    /* Optional arrays by role, each addressed with the offsets of that output. */
    double *bounds[ULPIAN_ROLES]; /* ulpian_reference: each element's expected bound */
    uint8_t *maps[ULPIAN_ROLES];  /* ulpian_check, derived bound: each element's grade. Zero it first. */
} ulpian_options;

/*
 * A grade g above 0 means that error over bound is at most 2^((g - ULPIAN_GRADE_LIMIT) / 4), so an element
 * failed exactly when g > ULPIAN_GRADE_LIMIT. 0 is a ratio below 1/16; 254 is open-ended.
 */
#define ULPIAN_GRADE_LIMIT 16
#define ULPIAN_GRADE_SPECIAL 255 /* failed, with NaN or infinity on either side */

typedef enum {
    ULPIAN_PASS,
    ULPIAN_IMPRECISE, /* beyond the expected bound, within the worst that rounding could do; a failure */
    ULPIAN_WRONG,
    /* The rest come from running a backend. */
    ULPIAN_ERROR,
    ULPIAN_CRASH,
    ULPIAN_TIMEOUT,
    ULPIAN_DECLINED, /* "unsupported" */
    ULPIAN_SKIPPED,
    /* From a check again: within its bounds, but far off where they are too wide to say who is at fault. It
     * ranks between a pass and `imprecise`. */
    ULPIAN_INCONCLUSIVE,
    ULPIAN_VERDICTS
} ulpian_verdict;

ULPIAN_API const char *ulpian_verdict_name(ulpian_verdict verdict);

typedef struct {
    ulpian_verdict verdict;
    int64_t elements;
    int64_t failed;
    int64_t unjudged; /* no bound holds there, as where the arithmetic may overflow */
    int64_t rounded;  /* correctly rounded */
    int64_t zeros;    /* of the reference */

    /* The worst element. `ratio` is its error beyond output rounding, over its bound: above 1 fails. */
    double ratio;
    int64_t index[ULPIAN_MAX_RANK];
    double got, expected, bound;

    double bias;      /* signed error over allowed error, each summed; negative is toward zero */
    double looseness; /* allowed error over |reference|, each summed */
    /* A classic rule: ||error|| / ||expected||. Inconclusive: the rms of each error over its signal. Noisy:
     * the rms of a sample of errors, over what rounding explains. */
    double nrms;
    bool biased;    /* failed by its bias, though no element did */
    bool vacuous;   /* mostly zero, mostly unjudged, or the bound is as large as the signal */
    bool noisy;     /* failed by the size of its errors in bulk, though no element did */
    float farthest; /* inconclusive: the largest error over its element's signal */
} ulpian_output_result;

typedef struct {
    ulpian_verdict verdict; /* the worst of the outputs' */
    uint32_t judged;        /* ULPIAN_BIT of each output */
    bool vacuous;           /* every output is, so a pass proves nothing */
    ulpian_contract contract;
    ulpian_output_result outputs[ULPIAN_ROLES];
} ulpian_result;

/* Writes every output that is present, rounded once from float64. An output may be one of the inputs. */
ULPIAN_API ulpian_status ulpian_reference(const ulpian_problem *problem, const ulpian_options *options,
                                          ulpian_error *error);

/*
 * Judges every output that is present, and writes to no tensor. ULPIAN_OK means that a verdict was reached,
 * not that it is a pass. After a kernel has run in place, give a copy of the input that it overwrote.
 */
ULPIAN_API ulpian_status ulpian_check(const ulpian_problem *problem, const ulpian_options *options,
                                      ulpian_result *result, ulpian_error *error);

/*
 * If the verdict is ULPIAN_INCONCLUSIVE, this returns ULPIAN_UNSUPPORTED with a message that names the
 * output, and says why and what would decide it.
 */
ULPIAN_API ulpian_status ulpian_require_judged(const ulpian_result *result, ulpian_error *error);

/* Judges `got` against `expected`, of one shape and any types and layouts, by a classic rule. */
ULPIAN_API ulpian_status ulpian_compare(const ulpian_device *device, const ulpian_tensor *got,
                                        const ulpian_tensor *expected, const ulpian_rule *rule,
                                        ulpian_output_result *result, ulpian_error *error);

#ifdef __cplusplus
}
#endif
#endif
