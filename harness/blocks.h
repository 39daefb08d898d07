/* Plain memory for a plan's tensors, without the guards of a trial. */
#ifndef ULPIAN_HARNESS_BLOCKS_H
#define ULPIAN_HARNESS_BLOCKS_H

#include <ulpian/case.h>

/* Zeroed, it holds nothing. */
typedef struct {
    ulpian_device device;
    void *memory[ULPIAN_ROLES];
} ul_blocks;

/*
 * Frees what `blocks` holds, then allocates for each of the plan's tensors in `roles` and gives the problem
 * with those addresses. An output that runs in place gets a block of its own, since a check needs the inputs
 * intact.
 */
ulpian_status ul_blocks_allocate(ul_blocks *blocks, const ulpian_plan *plan, uint32_t roles,
                                 ulpian_problem *problem, ulpian_error *error);
void ul_blocks_free(ul_blocks *blocks);

#endif
