/* The terms of one sum, read from the tensors on any device into host memory. */
#ifndef ULPIAN_COMPARE_TERMS_H
#define ULPIAN_COMPARE_TERMS_H

#include "compare/engines.h"
#include "compare/point.h"

enum { UL_LINES = 3 };

/* Reads lines of a problem's tensors: the elements that one sum runs over, in logical order. */
typedef struct {
    const ul_place *place;
    const ulpian_problem *problem;
    uint32_t summed;    /* axes */
    ulpian_space space; /* the same, merged */
    double *line[UL_LINES];
    void *staging; /* on a GPU */
} ul_line_reader;

/* False for a sum of over 2^25 terms, or one that no tensor could describe. */
bool ul_can_read_lines(const ulpian_problem *problem, uint32_t summed);

/* The reader must be closed even if this fails. */
ulpian_status ul_open_lines(const ul_place *place, const ulpian_problem *problem, uint32_t summed,
                            ul_line_reader *reader, ulpian_error *error);
void ul_close_lines(ul_line_reader *reader);

/* The line of `role` through `at`. A tensor that is absent reads as `absent`. */
ulpian_status ul_read_line(const ul_line_reader *reader, ulpian_role role, const ul_point *at, double absent,
                           double *line, ulpian_error *error);

/* One element of a tensor that has none of the summed axes. */
ulpian_status ul_read_element(const ul_line_reader *reader, ulpian_role role, const ul_point *at,
                              double absent, double *value, ulpian_error *error);

typedef struct {
    double c;        /* 0 where it is not read */
    int64_t fragile; /* how many factors may be flushed */
} ul_product_facts;

/* The products a * b * b2 of one element of d, into line[0]. `fragile` is as in ul_model. */
ulpian_status ul_read_products(const ul_line_reader *reader, const ul_point *at, double fragile,
                               ul_product_facts *facts, ulpian_error *error);

/* The factors of a gradient's terms: dy after the activation into line[0], and xhat into line[1]. */
ulpian_status ul_read_gradient_factors(const ul_line_reader *reader, const ul_point *at, ulpian_error *error);

double ul_line_mean(const double *line, int64_t count);

#endif
