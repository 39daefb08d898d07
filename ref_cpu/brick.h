/*
 * Bricks, for layouts in which no tile would cover whole cache lines of every tensor. A brick is a box of
 * groups by a box of members that does. The large tensors' elements in it are copied into one packed order,
 * and the tiles lie there.
 */
#ifndef ULPIAN_REF_CPU_BRICK_H
#define ULPIAN_REF_CPU_BRICK_H

#include "ref_cpu/box.h"
#include "ref_cpu/tile.h"

#define ul_cut_bricks UL_VARIANT(ul_cut_bricks)
#define ul_new_brick UL_VARIANT(ul_new_brick)
#define ul_brick_take_groups UL_VARIANT(ul_brick_take_groups)
#define ul_brick_take_members UL_VARIANT(ul_brick_take_members)
#define ul_brick_store UL_VARIANT(ul_brick_store)
#define ul_locate_in_brick UL_VARIANT(ul_locate_in_brick)

typedef struct {
    ul_boxes groups, members;
    bool across; /* as in ul_walk */
} ul_bricks;

void ul_cut_bricks(ul_bricks *bricks, const ul_job *job, int most_groups);

/* A box, with the tensors' own strides. */
typedef struct {
    int64_t corner[ULPIAN_ROLES];
    ulpian_space large, small; /* the same indices, merged as far as those tensors allow */
} ul_brick_side;

struct ul_brick {
    const ul_job *job;
    const ul_bricks *all;
    ul_brick_side groups, members;
    int64_t held; /* the box of members whose inputs are in the copies, or -1 */

    void *copy[ULPIAN_ROLES]; /* NULL for a small tensor */
    ulpian_space copied_members;
    int64_t copied_group_stride;
};

/* NULL when out of memory. It is released with free. */
ul_brick *ul_new_brick(const ul_job *job, const ul_bricks *bricks);

void ul_brick_take_groups(ul_brick *brick, int64_t box);

/* Copies the inputs in, and with `output`, a candidate for that. */
void ul_brick_take_members(ul_brick *brick, int64_t box, bool output);

/* Copies a computed output out. */
void ul_brick_store(const ul_brick *brick);

/* The offsets in the tensor itself of a patch that lies in a copy. */
void ul_locate_in_brick(const ul_patch *patch, int64_t *offsets);

#endif
