/*
 * The state of one diagnosis. survey.c and pattern.c say where an output fails, and probes.c samples it.
 * Each try_*.c then offers hypotheses to trial.c, which keeps those that reproduce the samples.
 */
#ifndef ULPIAN_DIAGNOSIS_SEARCH_H
#define ULPIAN_DIAGNOSIS_SEARCH_H

#include "compare/diagnosis/model.h"
#include "compare/diagnosis/prose.h"

enum { UL_MAX_SEEDS = ULPIAN_MAX_WORST + 3, UL_MAX_PROBES = 160, UL_MAX_CANDIDATES = 48 };

/* Neighbouring axes of an output that a person thinks of as one, and which of its indices have a failure. */
typedef struct {
    char one[32], many[32]; /* "row", "rows" */
    uint32_t axes;
    int64_t extent;
    int64_t first, last, count;
    uint8_t *failing; /* a bit per index */
} ul_direction;

typedef struct {
    ul_point at;
    double got, expected, bound;
    bool failed;
} ul_probe;

typedef struct {
    ulpian_role role;
    uint32_t axes;
    const uint8_t *grades;     /* addressed like the output */
    ulpian_mismatch *mismatch; /* NULL if it passes */
    int64_t zeros, nans;       /* among the failing elements; `nans` leaves out the unwritten */
    int direction_count;
    ul_direction directions[ULPIAN_MAX_RANK];
    int seed_count;
    int64_t seeds[UL_MAX_SEEDS]; /* positions worth a probe, the worst first */
    int probe_count, failing_probes;
    ul_probe probes[UL_MAX_PROBES];
} ul_output;

/* How well a hypothesis reproduces one output. */
typedef enum {
    UL_REFUTED,
    UL_CONSISTENT, /* but it explains no failure */
    UL_HINTS,      /* it reproduces the output, but so little fails that this may well be chance */
    UL_LOCATES,    /* it reads unknown memory just where the output is NaN */
    UL_SUGGESTS,   /* between a hint and a sure fit */
    UL_REPRODUCES
} ul_fit_kind;

typedef struct {
    ul_fit_kind kind;
    int matched, failing; /* probes, and those of them that fail */
    double residual;      /* mean square of what is left, in bounds */
} ul_fit;

typedef struct {
    ulpian_cause cause;
    bool long_shot;
    ul_fit fits[ULPIAN_MAX_OUTPUTS];
} ul_candidate;

typedef struct {
    const ulpian_problem *problem; /* in host memory */
    ulpian_options options;        /* for checks of `problem` */
    const ulpian_result *result;
    ulpian_diagnosis *diagnosis;
    ul_model model;
    ul_variant variant; /* the hypothesis being built */
    bool long_shot;     /* it is a rare fault, and gives way to any other that fits as well */
    int output_count;
    ul_output outputs[ULPIAN_MAX_OUTPUTS];
    int first;   /* the output to be explained first */
    bool solved; /* a candidate reproduces it */
    int candidate_count;
    ul_candidate candidates[UL_MAX_CANDIDATES];
} ul_search;

/* Each returns false without memory, or when interrupted. */
bool ul_survey(const ulpian_problem *problem, ul_output *output);
bool ul_place_probes(ul_search *search, ul_output *output);

void ul_name_directions(const ulpian_problem *problem, ul_output *output);
void ul_describe_pattern(ul_output *output);
/* The problem cut to about `work` terms around `at`, with `role` its only output. `origin` may be NULL. */
bool ul_window(const ulpian_problem *problem, ulpian_role role, const ul_point *at, int64_t work,
               ulpian_problem *window, ul_point *origin);

/* Resets search->variant to the plain kernel, and returns it. */
ul_variant *ul_suppose(ul_search *search, unsigned reuses);
/* The same, but with other strides for one role. Returns false if they address the same elements. */
bool ul_suppose_strides(ul_search *search, ulpian_role role, const int64_t *strides);
/* Tests search->variant. Among hypotheses that fit equally well, the one tried first comes first. */
void ul_try(ul_search *search, const char *id, const char *format, ...) __attribute__((format(printf, 3, 4)));
#define ul_try_long_shot(search, ...) ((search)->long_shot = true, ul_try(search, __VA_ARGS__))
/* Reports the best candidates that fit the output at least as `kind` says. Returns the outputs explained. */
unsigned ul_report_best(ul_search *search, int output, ul_fit_kind kind);
/* Appends a cause, and returns where its evidence goes. */
ul_prose ul_report(ul_search *search, const char *id, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void ul_try_conversions(ul_search *search);
void ul_try_formulas(ul_search *search);
void ul_try_tails(ul_search *search);
void ul_try_addresses(ul_search *search);
void ul_try_modes(ul_search *search);
void ul_try_narrow_types(ul_search *search);

/* These report a cause themselves, and return whether they did. */
bool ul_explain_by_cancellation(ul_search *search, const ul_output *output);
bool ul_explain_by_method(ul_search *search, const ul_output *output);
bool ul_explain_by_precision(ul_search *search, const ul_output *output);
bool ul_explain_by_rsqrt(ul_search *search, const ul_output *output);
bool ul_explain_by_reach(ul_search *search, const ul_output *output);
bool ul_explain_blanks(ul_search *search, const ul_output *output);
bool ul_explain_by_line(ul_search *search, const ul_output *output);

static inline bool ul_present(const ul_search *search, ulpian_role role) {
    return (search->problem->inputs | search->problem->outputs) & ULPIAN_BIT(role);
}

static inline ulpian_dtype ul_data_type(const ul_search *search) {
    return search->problem->desc.t[ul_present(search, ULPIAN_X) ? ULPIAN_X : ULPIAN_A].dtype;
}

/* The sums that the problem's outputs depend on. */
unsigned ul_sums_taken(const ulpian_problem *problem);

#endif
