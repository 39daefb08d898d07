/*
 * Prints how tight the default bounds are: the largest error that passes in one element, over the worst error
 * of the methods in methods.def that the default contract allows. Both are in units of each element's bound.
 */
#include <ulpian/backend.h>
#include <ulpian/case.h>
#include <ulpian/ulpian.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const METHODS[] = {
#define METHOD(name, ...) #name,
#include "tests/kernels/methods.def"
#undef METHOD
};

typedef struct {
    const char *title;
    const char *line; /* with N for the length of the sums, M for the other extents, and D for the data */
    ulpian_role role;
} row;

static const row ROWS[] = {
    {"product, d", "contraction eq=mk,nk->mn a=MxN b=MxN data=D", ULPIAN_D},
    {"layernorm, rstd", "layernorm.fwd x=MxN y=none mean=none data=D", ULPIAN_RSTD},
    {"RMSnorm, rstd", "rmsnorm.fwd x=MxN y=none data=D", ULPIAN_RSTD},
    {"RMSnorm, dbias", "rmsnorm.bwd x=NxM dx=none dscale=none data=D dy.data=D", ULPIAN_DBIAS},
    {"RMSnorm, dscale", "rmsnorm.bwd x=NxM dx=none dbias=none data=D dy.data=D", ULPIAN_DSCALE},
    {"RMSnorm, dx", "rmsnorm.bwd x=MxN dscale=none dbias=none data=D dy.data=D", ULPIAN_DX},
};
static const char *const DATA[] = {"positive", "relu", "softmax", "offset:100"};
static const long LENGTHS[] = {256, 4096, 65536, 1 << 20};

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static ulpian_error error;

static void require(ulpian_status status) {
    if (status == ULPIAN_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(2);
}

static void *allocate(size_t bytes) {
    void *memory;
    require(ulpian_alloc(NULL, bytes, &memory, &error));
    return memory;
}

/* A case whose one output is packed f32. */
typedef struct {
    ulpian_problem problem;
    ulpian_role role;
    int64_t elements;
    float *output;
    double *reference, *bounds;
} trial;

static void open_trial(const row *r, const char *data, long length, trial *t) {
    const long others = length >= 1 << 20 ? 16 : r->role == ULPIAN_D ? 32 : 256;
    char line[256] = "";
    for (const char *c = r->line; *c; c++) {
        char *end = line + strlen(line);
        const size_t room = sizeof line - strlen(line);
        if (*c == 'N' || *c == 'M')
            snprintf(end, room, "%ld", *c == 'N' ? length : others);
        else
            snprintf(end, room, "%.*s", *c == 'D' ? (int)strlen(data) : 1, *c == 'D' ? data : c);
    }
    static ulpian_plan plan;
    require(ulpian_plan_from_line(line, &plan, &error));
    ulpian_desc desc = plan.problem.desc;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (desc.t[role].dtype) desc.t[role].data = allocate(plan.blocks[role].bytes);
    *t = (trial){.role = r->role, .elements = ulpian_tensor_elements(&desc.t[r->role])};
    require(ulpian_validate(&desc, &t->problem, &error));
    require(ulpian_plan_fill(&plan, &t->problem, ulpian_plan_seed(&plan, 0), NULL, &error));
    t->output = desc.t[r->role].data;
    t->reference = allocate((size_t)t->elements * sizeof(double));
    t->bounds = allocate((size_t)t->elements * sizeof(double));

    const ulpian_contract contract = ulpian_contract_default(&t->problem);
    ulpian_options options = {.contract = &contract};
    options.bounds[r->role] = t->bounds;
    desc.t[r->role].data = t->reference;
    desc.t[r->role].dtype = ULPIAN_F64;
    ulpian_problem wide;
    require(ulpian_validate(&desc, &wide, &error));
    require(ulpian_reference(&wide, &options, &error));
}

static void close_trial(const trial *t) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        ulpian_free(NULL, t->problem.desc.t[role].data);
    ulpian_free(NULL, t->reference);
    ulpian_free(NULL, t->bounds);
}

static bool is_allowed(const ulpian_problem *problem, long length) {
    size_t workspace;
    if (ulpian_plugin.prepare(NULL, problem, &workspace, NULL) != ULPIAN_OK) return false;
    const ulpian_contract strict = ulpian_contract_default(problem);
    ulpian_contract own = strict;
    ulpian_plugin.contract(NULL, problem, &own);
    const bool short_chain =
        problem->desc.op == ULPIAN_CONTRACTION || (double)own.chain <= 64 + 2 * sqrt((double)length);
    return short_chain && own.accumulation == strict.accumulation && own.inputs == strict.inputs &&
           own.flush == strict.flush && own.variance == strict.variance;
}

static double worst_error(const trial *t, long length) {
    double worst = 0;
    for (size_t m = 0; m < COUNT(METHODS); m++) {
        setenv("ULPIAN_METHOD", METHODS[m], 1);
        require(ulpian_plugin.open(NULL, NULL, &error));
        if (!is_allowed(&t->problem, length)) continue;
        require(ulpian_plugin.run(&(ulpian_call){0}, &t->problem, &error));
        for (int64_t i = 0; i < t->elements; i++)
            worst = fmax(worst, fabs(t->output[i] - t->reference[i]) / t->bounds[i]);
    }
    return worst;
}

/* By bisection, so that whatever a check adds to the bound after a failure counts. */
static double largest_pass(const trial *t, int64_t element) {
    for (int64_t i = 0; i < t->elements; i++)
        t->output[i] = (float)t->reference[i];
    double passes = 0.25, fails = 256;
    while (fails > 1.04 * passes) {
        const double middle = sqrt(passes * fails);
        t->output[element] = (float)(t->reference[element] + middle * t->bounds[element]);
        ulpian_result result;
        require(ulpian_check(&t->problem, NULL, &result, &error));
        *(result.verdict == ULPIAN_PASS ? &passes : &fails) = middle;
    }
    return passes;
}

int main(void) {
    printf("| Output | Data |");
    for (size_t l = 0; l < COUNT(LENGTHS); l++)
        printf(" n = %ld |", LENGTHS[l]);
    printf("\n|---|---|---|---|---|---|\n");
    for (size_t r = 0; r < COUNT(ROWS); r++) {
        for (size_t d = 0; d < COUNT(DATA); d++) {
            printf("| %s | `%s` |", d ? "" : ROWS[r].title, DATA[d]);
            for (size_t l = 0; l < COUNT(LENGTHS); l++) {
                static trial t;
                open_trial(&ROWS[r], DATA[d], LENGTHS[l], &t);
                const double worst = worst_error(&t, LENGTHS[l]);
                printf(" %.0f |", largest_pass(&t, t.elements / 3) / worst);
                fflush(stdout);
                close_trial(&t);
            }
            printf("\n");
        }
    }
    return 0;
}
