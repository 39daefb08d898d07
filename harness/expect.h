/* Known failures and claimed support. docs/ci.md describes the file. */
#ifndef ULPIAN_HARNESS_EXPECT_H
#define ULPIAN_HARNESS_EXPECT_H

#include "harness/pattern.h"
#include "harness/pins.h"

#define UL_EXPECT_FORMAT 2

#define UL_VERDICT_BIT(verdict) (UINT32_C(1) << (verdict))
#define UL_FAULT_VERDICTS                                                                                    \
    (UL_VERDICT_BIT(ULPIAN_IMPRECISE) | UL_VERDICT_BIT(ULPIAN_WRONG) | UL_VERDICT_BIT(ULPIAN_ERROR) |        \
     UL_VERDICT_BIT(ULPIAN_CRASH) | UL_VERDICT_BIT(ULPIAN_TIMEOUT))

typedef struct {
    ul_pattern pattern;
    uint32_t verdicts; /* a bit for each that is allowed */
    bool claim;        /* a `supported` line, which allows nothing */
    bool scope;        /* it only tells --write-expect which failures have its reason */
    bool pinned;       /* it has an `if` */
    ul_pins pins;
    char *reason;
    size_t row; /* in `rows` */
} ul_expectation;

/* Zeroed, it expects nothing. */
typedef struct {
    ul_expectation *lines;
    size_t count, capacity;
    size_t *globs; /* indices of the lines that are not exact */
    size_t glob_count, glob_capacity;
    json_t *exact;              /* from a case to the indices of its lines, as there may be thousands */
    json_t *rows;               /* the text that was read, but for `format`; a blank row is empty */
    bool pin_sizes, pin_causes; /* whether any line does */
    char *comment;              /* the latest, while reading */
    bool in_comment;
} ul_expectations;

/* Appends the lines of a file. */
ulpian_status ul_expectations_read(ul_expectations *e, const char *path, ulpian_error *error);
void ul_expectations_free(ul_expectations *e);

bool ul_expectations_have_scope(const ul_expectations *e, const char *reason);

/* Decides whether an entry of `report` fails the run, where a line covers it. */
void ul_expectations_apply(const ul_expectations *e, const ul_report *report, ul_entry *entry);

/* The pattern of a `supported` line that matches no case of the report, or NULL. */
const char *ul_expectations_idle_claim(const ul_expectations *e, const ul_report *report);

/* Refuses a report from which no sound expectations can be written. */
ulpian_status ul_require_expectable(const ul_report *report, ulpian_error *error);
/* Writes `old`, which one file gave, with the failures of `report` in place of those that it has tried. */
bool ul_write_expectations(const ul_expectations *old, const ul_report *report, FILE *out);

#endif
