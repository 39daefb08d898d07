/* What a report's cases add up to: failures by bug, the support matrix, and the contracts in force. */
#ifndef ULPIAN_HARNESS_DIGEST_H
#define ULPIAN_HARNESS_DIGEST_H

#include "harness/report.h"

/* Failures that look like one bug. */
typedef struct {
    const char *cause; /* an entry's, or NULL */
    size_t count, undiagnosed;
    size_t example; /* the index of the entry that shows it best */
    size_t verdicts[ULPIAN_VERDICTS];
    uint32_t ops, dtypes, layouts; /* a bit for each value that occurs */
} ul_group;

#define UL_NO_GROUP SIZE_MAX

typedef struct {
    ul_group *groups; /* the largest first */
    size_t count;
    size_t *group_of; /* by entry */
} ul_groups;

ul_groups ul_group_failures(const ul_report *report);
void ul_groups_free(ul_groups *groups);
/* "3 imprecise, 38 wrong in layernorm.fwd (f16, bf16; row-major)". The caller frees it. */
char *ul_group_title(const ul_group *group);

typedef struct {
    size_t passed, failed, inconclusive, declined, skipped;
} ul_cell;

typedef struct {
    ul_cell cells[ULPIAN_OPS][ULPIAN_BF16 + 1][UL_LAYOUTS];
} ul_matrix;

ul_matrix ul_support_matrix(const ul_report *report);

static inline size_t ul_cell_total(const ul_cell *cell) {
    return cell->passed + cell->failed + cell->inconclusive + cell->declined + cell->skipped;
}

/* An object from each contract's text to the number of cases judged under it. */
json_t *ul_contracts_in_force(const ul_report *report);

/* Adds one to a count that `object` keeps under `key`. */
void ul_count_under(json_t *object, const char *key);
/* The key with the highest count, or NULL. */
const char *ul_commonest(json_t *object);

#endif
