/* Turns the failures of a measured run into few expectation lines, each of which excuses little else. */
#ifndef ULPIAN_HARNESS_KNOWN_H
#define ULPIAN_HARNESS_KNOWN_H

#include "harness/pins.h"

/* Whether the case failed, with the run's seed or with a fixed one. */
static inline bool ul_needs_expectation(const ul_entry *entry) {
    return ul_is_fault(entry->facts.verdict) || entry->facts.intermittent;
}

/* The lines, each with its newline, for the entries of `report` that `members` lists. The caller frees them.
 */
char *ul_known_failure_lines(const ul_report *report, const size_t *members, size_t count);

#endif
