/*
 * A check starts from bounds that take rounding errors as independent. Where an element exceeds its bound,
 * the terms of its sums show whether that assumption was fair.
 */
#ifndef ULPIAN_COMPARE_EXAMINE_H
#define ULPIAN_COMPARE_EXAMINE_H

#include "compare/drift.h"
#include "compare/passes.h"
#include "compare/terms.h"

typedef struct {
    ul_widening widening[UL_SUM_KINDS];
    bool marked; /* more than independent terms show by chance */
    bool leans;  /* rounding to nearest errs in one direction on these terms */
} ul_examination;

/* What the sums behind one element of an output add to its bound. */
ulpian_status ul_examine(const ul_evaluation *e, ulpian_role role, const ul_point *at, ul_examination *found,
                         ulpian_error *error);

/* The same for an element of d whose products ul_read_products has just read. It overwrites them. */
ulpian_status ul_examine_products(const ul_evaluation *e, const ul_line_reader *reader, const ul_point *at,
                                  ul_product_facts facts, ul_widening *widening, ul_profile *profile,
                                  ulpian_error *error);

/* Returns whether that changed `assumed`. */
bool ul_widen(ul_assumptions *assumed, const ul_examination *found);

#endif
