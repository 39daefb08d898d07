/* What became of one case. */
#ifndef ULPIAN_HARNESS_OUTCOME_H
#define ULPIAN_HARNESS_OUTCOME_H

#include "harness/settings.h"

#include <ulpian/case.h>
#include <ulpian/diagnose.h>

/* What showed a failure. */
typedef enum {
    UL_NO_SYMPTOM,
    UL_BAD_VALUES,
    UL_UNWRITTEN,
    UL_INPUT_CHANGED,
    UL_STRAY_WRITE,
    UL_BITS_DIFFER,     /* between repeats, against the contract */
    UL_OVER_MAX_MEMORY, /* the one skip that the user asked for */
    UL_OWN_FAILURE,     /* Ulpian failed, outside any call into the backend */
    UL_SYMPTOMS
} ul_symptom;

typedef enum { UL_ROW_MAJOR, UL_CHANNEL_LAST, UL_COLUMN_MAJOR, UL_OTHER_STRIDES, UL_LAYOUTS } ul_layout_class;

/* How many elements differ from the reference with NaN or an infinity on either side. */
typedef enum { UL_NO_NAN, UL_SOME_NAN, UL_ALL_NAN } ul_nan_share;

/* How far an output is from the reference, whatever its bound. harness/measure.h says over which runs. */
typedef struct {
    float rms;  /* of the finite elements' errors, over the reference's rms */
    float gain; /* their rms over the reference's: 0 for zeros, 2 for a doubled output */
    ul_nan_share nan;
} ul_error_size;

typedef struct {
    int64_t unjudged;
    ul_error_size size;
    uint8_t role, dtype, verdict;
    bool measured;    /* it failed or came close in some run, and `size` is set */
    bool ever_failed; /* with the run's seed or a fixed one; known only where it is measured */
} ul_output_facts;

/* The part of an outcome that reports keep for every case. */
typedef struct {
    ulpian_verdict verdict;
    ul_symptom symptom;
    ulpian_role role; /* the tensor with the symptom, or ULPIAN_ROLES */

    ulpian_op op;
    ulpian_dtype dtype;     /* of x or a */
    ul_layout_class layout; /* that the large tensors share */
    int64_t elements;       /* of all tensors */
    uint64_t seed;          /* of the data */

    bool vacuous;             /* a pass that proves nothing */
    double ratio;             /* the worst error over its bound */
    ulpian_contract contract; /* in force; `arithmetic` is ULPIAN_NONE if no output was judged */
    double seconds;           /* in the backend */

    bool intermittent; /* measuring found that its values fail with some seeds only */
    int output_count;  /* that were judged */
    ul_output_facts outputs[ULPIAN_MAX_OUTPUTS];
} ul_facts;

/* Plain data. */
typedef struct {
    ul_facts facts;
    char message[512]; /* one line on anything but a pass */
    ulpian_diagnosis diagnosis;
} ul_outcome;

/* Starts as `skipped`, so that nothing passes by being forgotten. `problem` may lack addresses. */
void ul_outcome_init(ul_outcome *outcome, const ulpian_problem *problem, uint64_t seed);
/* The same from a case's line, which also gives `plan`. */
ulpian_status ul_outcome_begin(ul_outcome *outcome, const char *line, uint64_t run_seed, ulpian_plan *plan,
                               ulpian_error *error);

void ul_outcome_set(ul_outcome *outcome, ulpian_verdict verdict, ul_symptom symptom, ulpian_role role,
                    const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Takes the verdict from what ulpian_check gave. The diagnosis is left for ulpian_diagnose to fill. */
void ul_outcome_judge(ul_outcome *outcome, const ulpian_problem *problem, const ulpian_result *result);

/* Imprecise, wrong, error, crash or timeout. */
bool ul_is_fault(ulpian_verdict verdict);
/* A pass, or inconclusive. */
bool ul_is_within_bounds(ulpian_verdict verdict);
/* Whether an output did not pass, and its error was not measured. */
bool ul_lacks_size(const ul_facts *facts);

const char *ul_symptom_name(ul_symptom symptom);
const char *ul_layout_name(ul_layout_class layout);

#endif
